//! Values are immutable and live in a pool, so a state holds only four-byte handles.

use std::ops::Index;

use bpfv_isa::Size;

use super::{Frame, Kind, Value};
use crate::domain::{Bounds, ScalarRules};

/// A value in the [`Pool`]. Its low bits answer the commonest questions without a look at the pool.
///
/// The pool is compacted between instructions, so only states may keep a handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ValueId(u32);

const SCALAR: u32 = 1;
const POINTER: u32 = 2;
const HAS_ID: u32 = 4;
const TAG_BITS: u32 = 3;

impl ValueId {
    pub const NOT_INIT: ValueId = ValueId(0);
    pub const UNKNOWN: ValueId = ValueId::scalar(1);
    pub const ZERO: ValueId = ValueId::scalar(2);
    /// Handles below this index are the same in every pool.
    const FIXED: usize = 6;

    const fn scalar(index: u32) -> ValueId {
        ValueId(index << TAG_BITS | SCALAR)
    }

    /// Any unsigned number of this size.
    pub const fn unknown(size: Size) -> ValueId {
        match size {
            Size::B => ValueId::scalar(3),
            Size::H => ValueId::scalar(4),
            Size::W => ValueId::scalar(5),
            Size::DW => ValueId::UNKNOWN,
        }
    }

    pub fn is_scalar(self) -> bool {
        self.0 & SCALAR != 0
    }

    pub fn is_pointer(self) -> bool {
        self.0 & POINTER != 0
    }

    /// Whether the value has an id or carries a reference.
    pub fn has_id(self) -> bool {
        self.0 & HAS_ID != 0
    }

    /// Whether this is a scalar that may have copies.
    pub fn is_linked_scalar(self) -> bool {
        self.0 & (SCALAR | HAS_ID) == SCALAR | HAS_ID
    }

    fn index(self) -> usize {
        (self.0 >> TAG_BITS) as usize
    }
}

const RECENT_CONSTANTS: usize = 128;

/// Every value that some state may hold.
pub(crate) struct Pool {
    values: Vec<Value>,
    /// Equal constants mostly get equal handles, which lets comparisons stop at the handle.
    constants: [(u64, ValueId); RECENT_CONSTANTS],
}

impl Pool {
    pub fn new(capacity: usize, rules: &ScalarRules) -> Pool {
        let mut values = Vec::with_capacity(capacity);
        values.extend([
            Value { ty: Kind::NotInit.plain(), ..Value::unknown() },
            Value::unknown(),
            Value::constant(0),
        ]);
        values.extend([Size::B, Size::H, Size::W].map(|size| {
            let mut bounds = Bounds::unknown();
            bounds.truncate(size, rules);
            Value::scalar(bounds)
        }));
        Pool { values, constants: [(0, ValueId::ZERO); RECENT_CONSTANTS] }
    }

    pub fn len(&self) -> usize {
        self.values.len()
    }

    #[inline]
    pub fn add(&mut self, value: Value) -> ValueId {
        let class = match value.kind() {
            Kind::NotInit => return ValueId::NOT_INIT,
            Kind::Scalar => SCALAR,
            _ => POINTER,
        };
        let has_id = if value.id.is_some() || value.ref_id.is_some() { HAS_ID } else { 0 };
        let handle = ValueId((self.values.len() as u32) << TAG_BITS | class | has_id);
        self.values.push(value);
        handle
    }

    /// A changed copy of a value.
    #[inline]
    pub fn derive(&mut self, from: ValueId, change: impl FnOnce(&mut Value)) -> ValueId {
        let mut value = self[from];
        change(&mut value);
        self.add(value)
    }

    #[inline]
    pub fn constant(&mut self, number: u64) -> ValueId {
        let place = number as usize % RECENT_CONSTANTS;
        if self.constants[place].0 != number {
            self.constants[place] = (number, self.add(Value::constant(number)));
        }
        self.constants[place].1
    }

    /// Drops every value that none of these frames holds, and renumbers their handles.
    pub fn compact(&mut self, frames: &mut [&mut Frame]) {
        let mut places = vec![0u32; self.values.len()];
        places[..ValueId::FIXED].fill(1);
        frames.iter_mut().for_each(|frame| frame.for_each_handle(|handle| places[handle.index()] = 1));
        let mut kept = 0;
        for (index, place) in places.iter_mut().enumerate().filter(|(_, place)| **place != 0) {
            self.values[kept] = self.values[index];
            *place = kept as u32;
            kept += 1;
        }
        self.values.truncate(kept);
        let renumber = |handle: &mut ValueId| {
            handle.0 = places[handle.index()] << TAG_BITS | handle.0 & ((1 << TAG_BITS) - 1)
        };
        frames.iter_mut().for_each(|frame| frame.for_each_handle(renumber));
        self.constants.fill((0, ValueId::ZERO));
    }
}

impl Index<ValueId> for Pool {
    type Output = Value;

    #[inline]
    fn index(&self, handle: ValueId) -> &Value {
        &self.values[handle.index()]
    }
}
