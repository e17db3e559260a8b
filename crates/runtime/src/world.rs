//! What surrounds a test run: its context, the memory that the test supplied, and what it leaves behind.

use std::cell::{Cell, RefCell};

use crate::context::Context;
use crate::runtime::Shared;
use crate::span::{Buffer, Span};
use crate::{Host, Input, Redirect, Run};

/// The process, thread, user and group that a test runs as.
const TASK_ID: u64 = 1000;
const TASK_NAME: [u8; 16] = *b"bpfv\0\0\0\0\0\0\0\0\0\0\0\0";

/// An address and the bytes there.
type Region = (u64, Vec<u8>);

pub(crate) struct World<'a> {
    input: &'a Input,
    pub context: &'a Context,
    /// The supplied memory, once the program has written to it.
    written: RefCell<Option<Vec<Region>>>,
    /// What helpers and mocks have handed to the program during this run.
    loans: RefCell<Vec<Buffer>>,
    pub destination: Cell<Option<Destination>>,
}

/// A [`Redirect`] whose map has not been named yet.
#[derive(Clone, Copy)]
pub(crate) enum Destination {
    Interface(u32),
    Map { address: u64, key: Option<u32> },
}

impl<'a> World<'a> {
    pub fn new(input: &'a Input, context: &'a Context) -> Self {
        Self {
            input,
            context,
            written: RefCell::default(),
            loans: RefCell::default(),
            destination: Cell::new(None),
        }
    }

    /// Zeroed memory that lasts until [`World::end_loans`].
    pub fn lend(&self, len: usize) -> Span<'_> {
        let buffer = Buffer::zeroed(len);
        let address = buffer.span().address();
        self.loans.borrow_mut().push(buffer);
        // SAFETY: the bytes do not move, and are freed only through `&mut self`.
        unsafe { Span::new(address, len) }
    }

    #[inline]
    pub fn end_loans(&mut self) {
        self.loans.get_mut().clear();
    }

    /// The rest of the loan that `address` is in.
    pub fn loan_from(&self, address: u64) -> Option<Span<'_>> {
        let len = self
            .loans
            .borrow()
            .iter()
            .rev()
            .find_map(|loan| Some(loan.span().starting_at(address)?.len()))?;
        // SAFETY: as in `lend`.
        Some(unsafe { Span::new(address, len) })
    }

    /// The rest of the context, the packet or the loan that `address` is in.
    pub fn memory_from(&self, address: u64) -> Option<Span<'_>> {
        self.context.memory_from(address).or_else(|| self.loan_from(address))
    }

    pub fn redirect(&self, shared: &Shared) -> Option<Redirect> {
        Some(match self.destination.get()? {
            Destination::Interface(index) => Redirect::Interface(index),
            Destination::Map { address, key } => {
                let map = shared.all_maps().into_iter().find(|map| map.address() == address)?;
                Redirect::Map { name: map.def.name.clone(), key }
            }
        })
    }

    /// The supplied memory as the program left it.
    pub fn into_memory(self) -> Vec<Region> {
        self.written.into_inner().unwrap_or_else(|| self.input.memory.clone())
    }
}

/// Where `address` is in a region.
fn offset_in((start, bytes): &Region, address: u64) -> Option<usize> {
    usize::try_from(address.checked_sub(*start)?).ok().filter(|&offset| offset < bytes.len())
}

impl Host for World<'_> {
    fn read(&self, address: u64, into: &mut [u8]) -> usize {
        let written = self.written.borrow();
        let mut regions = written.as_ref().unwrap_or(&self.input.memory).iter();
        let rest =
            regions.find_map(|region| Some(&region.1[offset_in(region, address)?..])).unwrap_or_default();
        let len = rest.len().min(into.len());
        into[..len].copy_from_slice(&rest[..len]);
        len
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Option<bool> {
        self.input.writable.then(|| {
            let mut written = self.written.borrow_mut();
            let target =
                written.get_or_insert_with(|| self.input.memory.clone()).iter_mut().find_map(|region| {
                    let offset = offset_in(region, address)?;
                    region.1[offset..].get_mut(..bytes.len())
                });
            target.map(|target| target.copy_from_slice(bytes)).is_some()
        })
    }

    fn stack(&self, _: &Run, frames: &mut [u64]) -> Option<usize> {
        let len = frames.len().min(self.input.stack.len());
        frames[..len].copy_from_slice(&self.input.stack[..len]);
        (!self.input.stack.is_empty()).then_some(len)
    }

    fn pid_tgid(&self) -> u64 {
        TASK_ID << 32 | TASK_ID
    }

    fn uid_gid(&self) -> u64 {
        TASK_ID << 32 | TASK_ID
    }

    fn comm(&self) -> [u8; 16] {
        TASK_NAME
    }
}

/// The host of a runtime that was given none.
pub(crate) struct Nowhere;

impl Host for Nowhere {
    fn read(&self, _: u64, _: &mut [u8]) -> usize {
        0
    }

    fn pid_tgid(&self) -> u64 {
        0
    }

    fn uid_gid(&self) -> u64 {
        0
    }

    fn comm(&self) -> [u8; 16] {
        [0; 16]
    }
}
