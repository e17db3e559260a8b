//! A loaded object's maps.

use bpfv_loader::did_you_mean;
use bpfv_runtime::{Errno, Runtime, Update};

use crate::Error;

/// A map. Keys and values are bytes in the program's layout, and errors are the kernel's.
///
/// The value of a per-CPU map is every CPU's copy, one after another.
#[derive(Clone, Debug)]
pub struct Map(pub(crate) bpfv_runtime::Map);

impl Map {
    pub(crate) fn named(runtime: &Runtime, name: &str) -> Result<Map, Error> {
        runtime.map(name).map(Map).ok_or_else(|| {
            let maps: Vec<_> = runtime.maps().collect();
            let hint = did_you_mean(name, maps.iter().map(|map| &*map.def().name));
            Error::input(format_args!("there is no map '{name}'{hint}"))
        })
    }

    /// A copy of the key's value.
    ///
    /// # Errors
    /// `ENOENT` if there is none, and `EINVAL` if the key has the wrong size.
    pub fn lookup(&self, key: impl AsRef<[u8]>) -> Result<Vec<u8>, Errno> {
        self.0.lookup(key.as_ref())
    }

    /// Sets the key's value. A per-CPU map also takes a single copy, for all CPUs.
    ///
    /// # Errors
    /// `E2BIG` if the map is full, `EPERM` if it is frozen, and `EINVAL` if a size is wrong.
    pub fn update(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<(), Errno> {
        self.0.update(key.as_ref(), value.as_ref(), Update::Any)
    }

    /// Removes the key.
    ///
    /// # Errors
    /// `ENOENT` if it is not there, and `EINVAL` in an array.
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<(), Errno> {
        self.0.delete(key.as_ref())
    }

    /// Adds a value to a queue, a stack or a Bloom filter.
    ///
    /// # Errors
    /// `E2BIG` if it is full.
    pub fn push(&self, value: impl AsRef<[u8]>) -> Result<(), Errno> {
        self.0.push(value.as_ref())
    }

    /// Takes the next value of a queue or a stack.
    ///
    /// # Errors
    /// `ENOENT` if it is empty.
    pub fn pop(&self) -> Result<Vec<u8>, Errno> {
        self.0.pop()
    }

    /// A copy of every key and value, in no particular order.
    pub fn entries(&self) -> impl Iterator<Item = (Vec<u8>, Vec<u8>)> {
        self.0.entries()
    }

    /// Puts a new, empty map under a key of this map of maps, and returns it.
    ///
    /// # Errors
    /// If this holds no maps, or has no room for the key.
    pub fn create_inner(&self, key: impl AsRef<[u8]>) -> Result<Map, Error> {
        self.0.create_inner(key.as_ref()).map(Map).map_err(Error::input)
    }
}
