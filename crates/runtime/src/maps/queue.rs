//! Queues and stacks.

use std::sync::atomic::Ordering::Relaxed;

use super::array::Array;
use crate::pages::{Allocator, Block};
use crate::span::Span;
use crate::{Errno, lock};

const LOCK: usize = 0;
const OLDEST: usize = 4;
const LEN: usize = 8;

/// Which end values leave from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    OldestFirst,
    NewestFirst,
}

pub(crate) struct Queue {
    state: Block,
    values: Array,
    capacity: u32,
    order: Order,
}

impl Queue {
    pub fn new(memory: &mut Allocator, capacity: u32, value_size: u32, order: Order) -> Result<Self, String> {
        Ok(Self {
            state: memory.block(3, 4)?,
            values: Array::new(memory, capacity, value_size, 1)?,
            capacity,
            order,
        })
    }

    fn len(&self) -> u32 {
        self.state.atomic_u32(LEN).load(Relaxed)
    }

    fn index(&self, age: u32) -> u32 {
        let oldest = self.state.atomic_u32(OLDEST).load(Relaxed);
        ((u64::from(oldest) + u64::from(age)) % u64::from(self.capacity)) as u32
    }

    fn remove(&self, end: Order) {
        if end == Order::OldestFirst {
            self.state.atomic_u32(OLDEST).store(self.index(1), Relaxed);
        }
        self.state.atomic_u32(LEN).fetch_sub(1, Relaxed);
    }

    pub fn push(&self, value: Span<'_>, evict_oldest: bool) -> Result<(), Errno> {
        let _guard = lock::hold(self.state.atomic_u32(LOCK))?;
        if self.len() == self.capacity {
            if !evict_oldest {
                return Err(Errno::E2BIG);
            }
            self.remove(Order::OldestFirst);
        }
        self.values.value(self.index(self.len()), 0).copy_from(value);
        self.state.atomic_u32(LEN).fetch_add(1, Relaxed);
        Ok(())
    }

    /// Copies out the next value, or zeros if there is none.
    pub fn next(&self, into: Span<'_>, remove: bool) -> Result<(), Errno> {
        let _guard = lock::hold(self.state.atomic_u32(LOCK))?;
        let Some(newest) = self.len().checked_sub(1) else {
            into.zero();
            return Err(Errno::ENOENT);
        };
        let age = if self.order == Order::OldestFirst { 0 } else { newest };
        into.copy_from(self.values.value(self.index(age), 0));
        if remove {
            self.remove(self.order);
        }
        Ok(())
    }

    /// The values in the order in which they were pushed.
    pub fn values(&self) -> impl Iterator<Item = Span<'_>> {
        (0..self.len()).map(|age| self.values.value(self.index(age), 0))
    }
}
