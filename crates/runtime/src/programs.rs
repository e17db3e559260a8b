//! An object's programs on one engine, each verified and loaded when it is first needed.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bpfv_verifier::Verified;

use crate::engine::Engine;
use crate::{Coverage, Error, Instance, Options, ProgramSlot, Runtime};

/// The programs that have been loaded into a runtime, by name.
pub struct Programs {
    runtime: Runtime,
    engine: Box<dyn Engine>,
    options: Options,
    loaded: Mutex<BTreeMap<String, Instance>>,
}

impl Programs {
    /// None yet.
    pub fn new(runtime: Runtime, engine: Box<dyn Engine>, options: Options) -> Self {
        Self { runtime, engine, options, loaded: Mutex::default() }
    }

    /// Their maps.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    fn loaded(&self) -> MutexGuard<'_, BTreeMap<String, Instance>> {
        self.loaded.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The program of this name, which `verify` supplies the first time.
    pub fn get<E: From<Error>>(
        &self,
        name: &str,
        verify: impl FnOnce(&str) -> Result<Verified, E>,
    ) -> Result<Instance, E> {
        let mut loaded = self.loaded();
        if !loaded.contains_key(name) {
            loaded.insert(
                name.to_owned(),
                self.runtime.load_with(&verify(name)?, &*self.engine, self.options)?,
            );
        }
        Ok(loaded[name].clone())
    }

    /// Puts the program that a slot asks for in its array.
    pub fn fill<E: From<Error>>(
        &self,
        slot: &ProgramSlot,
        verify: impl FnOnce(&str) -> Result<Verified, E>,
    ) -> Result<(), E> {
        Ok(slot.array.set_program(slot.index, &self.get(&slot.program, verify)?)?)
    }

    /// The lines of all of them.
    pub fn coverage(&self) -> Coverage {
        let mut all = Coverage::default();
        self.loaded().values().filter_map(Instance::coverage).for_each(|coverage| all.merge(coverage));
        all
    }
}
