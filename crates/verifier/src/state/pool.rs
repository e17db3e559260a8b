//! Values are immutable and live in a pool, so a state holds only four-byte handles.

use std::ops::Index;

use bpfv_isa::Size;

use super::handle::{CONSTANT, CONTRADICTORY, HAS_ID, POINTER, SCALAR};
use super::{FrameIdx, Id, Kind, Pointee, State, Type, Value, ValueId};
use crate::domain::Bounds;
use crate::lists::{self, Lookup};
use crate::target::Target;
use crate::target::capacity::FRAMES;

const RECENT_CONSTANTS: usize = 256;
const RECENT_POINTERS: usize = 32;
const NO_POINTER: (Type, Pointee, ValueId) = (Kind::Scalar.plain(), Pointee::None, ValueId::ZERO);
const FEWEST_RECENT: usize = 256;
const MOST_RECENT: usize = 1 << 14;

#[inline(always)]
fn class(value: &Value) -> u32 {
    if value.is_scalar() { SCALAR } else { POINTER }
}

#[inline]
fn tags(value: &Value) -> u32 {
    class(value) | if value.bounds.contradiction().is_some() { CONTRADICTORY } else { 0 }
}

/// Masks and sizes share their low bits, so those alone would make them collide.
#[inline(always)]
fn place_of_constant(number: u64) -> usize {
    ((number as u32).wrapping_mul(0x9e37_79b9) >> 24) as usize % RECENT_CONSTANTS
}

#[derive(Clone, Copy)]
struct Entry {
    value: Value,
    /// The same value without its id, if the pool is known to have that; otherwise this one.
    bare: ValueId,
}

/// Every value that some state may hold.
pub(crate) struct Pool {
    entries: Vec<Entry>,
    /// The last value without ids that hashed to each place.
    recent: Vec<ValueId>,
    interned: usize,
    /// The same for constants, which are looked up by their number.
    constants: Box<[(u64, ValueId); RECENT_CONSTANTS]>,
    /// And for pointers to the start of something.
    pointers: [(Type, Pointee, ValueId); RECENT_POINTERS],
}

impl Pool {
    pub fn new(target: &Target) -> Pool {
        let mut pool = Pool {
            entries: Vec::new(),
            recent: vec![ValueId::NOT_INIT; FEWEST_RECENT],
            interned: 0,
            constants: vec![(0, ValueId::ZERO); RECENT_CONSTANTS].try_into().expect("it has that length"),
            pointers: [NO_POINTER; RECENT_POINTERS],
        };
        pool.push(Value { ty: Kind::NotInit.plain(), ..Value::unknown() }, 0);
        pool.add(Value::unknown());
        pool.push(Value::constant(0), SCALAR | CONSTANT);
        for size in [Size::B, Size::H, Size::W] {
            let mut bounds = Bounds::unknown();
            bounds.truncate(size, target);
            pool.add(Value::scalar(bounds));
        }
        for frame in (0..FRAMES as u8).map(FrameIdx) {
            pool.add(Value::pointer(Kind::Stack, Pointee::Stack(frame)));
        }
        pool
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    #[inline(always)]
    fn push(&mut self, value: Value, tags: u32) -> ValueId {
        let handle = ValueId::new(self.entries.len(), tags);
        lists::make_room(&mut self.entries);
        self.entries.push(Entry { value, bare: handle });
        handle
    }

    #[inline]
    pub fn add(&mut self, value: Value) -> ValueId {
        if value.has_id() { self.push(value, tags(&value) | HAS_ID) } else { self.intern(&value) }
    }

    /// A pointer to the start of `target`, or the null that such a pointer has turned out to be.
    #[inline(always)]
    pub fn pointer(&mut self, ty: Type, target: Pointee, id: Id) -> ValueId {
        if id.is_some() {
            return self.push(Value { id, ..Value::pointer(ty, target) }, POINTER | HAS_ID);
        }
        let place = (target.digest() as usize * 4 + ty.kind as usize) % RECENT_POINTERS;
        match self.pointers[place] {
            (known_ty, known_target, handle) if known_ty == ty && known_target == target => handle,
            _ => self.add_pointer(ty, target, place),
        }
    }

    #[inline(never)]
    fn add_pointer(&mut self, ty: Type, target: Pointee, place: usize) -> ValueId {
        let handle = self.intern(&Value::pointer(ty, target));
        self.pointers[place] = (ty, target, handle);
        handle
    }

    /// Equal values without ids mostly get equal handles, so that comparing or remembering handles is enough.
    #[inline(never)]
    fn intern(&mut self, value: &Value) -> ValueId {
        if let Some(number) = value.as_plain_const() {
            return self.constant(number);
        }
        let place = self.place_of(value);
        let known = *self.recent.item(place);
        if self[known] == *value { known } else { self.add_recent(value, place) }
    }

    #[inline(never)]
    fn add_recent(&mut self, value: &Value, place: usize) -> ValueId {
        let handle = self.push(*value, tags(value));
        self.recent[place] = handle;
        self.interned += 1;
        if self.interned > self.recent.len() / 2 && self.recent.len() < MOST_RECENT {
            // Each handle is copied to every place that it may now belong in.
            self.recent = self.recent.repeat(4);
        }
        handle
    }

    #[inline(always)]
    fn place_of(&self, value: &Value) -> usize {
        let target = value.target.digest();
        let origin =
            u64::from(value.off.cast_unsigned()) << 8 ^ u64::from(target) << 28 ^ value.kind() as u64;
        (value.bounds.digest().wrapping_add(origin).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize
            & (self.recent.len() - 1)
    }

    /// A changed copy of a value.
    #[inline]
    pub fn derive(&mut self, from: ValueId, change: impl FnOnce(&mut Value)) -> ValueId {
        let mut value = self[from];
        change(&mut value);
        self.add(value)
    }

    /// The same where the bounds stay as they are, and so need no second look.
    #[inline(always)]
    pub fn relabel(&mut self, from: ValueId, change: impl FnOnce(&mut Value)) -> ValueId {
        let mut value = self[from];
        change(&mut value);
        debug_assert_eq!(value.bounds, self[from].bounds);
        match value.has_id() {
            true => self.push(value, class(&value) | HAS_ID | from.tags() & CONTRADICTORY),
            false => self.intern(&value),
        }
    }

    /// A scalar that has no id, with one.
    #[inline(never)]
    pub fn with_id(&mut self, bare: ValueId, id: Id) -> ValueId {
        let index = self.entries.len();
        lists::make_room(&mut self.entries);
        self.entries.push(*self.entries.item(bare.index()));
        self.entries[index].value.id = id;
        ValueId::new(index, SCALAR | HAS_ID | bare.tags() & CONTRADICTORY)
    }

    /// The same scalar without its id. Ids are new on every path, and the numbers under them seldom are.
    #[inline(always)]
    pub fn without_id(&mut self, scalar: ValueId) -> ValueId {
        if !scalar.has_id() {
            return scalar;
        }
        match self.entries.item(scalar.index()).bare {
            bare if bare.has_id() => self.remove_id(scalar),
            bare => bare,
        }
    }

    /// Whether two handles are known to differ at most in the id of a scalar. The second may be [`ValueId::NONE`].
    #[inline(always)]
    pub fn are_alike(&self, one: ValueId, other: ValueId) -> bool {
        let bare = |handle: ValueId| self.entries.get(handle.index()).map(|entry| entry.bare);
        one == other || one.has_id() && bare(other).is_some_and(|other| bare(one) == Some(other))
    }

    /// The same scalar with neither an id nor a distance from its copies.
    #[inline]
    pub fn without_link(&mut self, scalar: ValueId) -> ValueId {
        let number = self.without_id(scalar);
        if self[number].off == 0 { number } else { self.derive(number, |value| value.off = 0) }
    }

    #[inline(never)]
    fn remove_id(&mut self, scalar: ValueId) -> ValueId {
        let bare = self.derive(scalar, |value| value.id = Id::NONE);
        self.entries[scalar.index()].bare = bare;
        bare
    }

    #[inline]
    pub fn constant(&mut self, number: u64) -> ValueId {
        match self.constants[place_of_constant(number)] {
            (known, handle) if known == number => handle,
            _ => self.add_constant(number),
        }
    }

    #[inline(never)]
    fn add_constant(&mut self, number: u64) -> ValueId {
        let handle = self.push(Value::constant(number), SCALAR | CONSTANT);
        self.constants[place_of_constant(number)] = (number, handle);
        handle
    }

    /// The number that a [constant](ValueId::is_constant) handle stands for.
    #[inline]
    pub fn number(&self, constant: ValueId) -> u64 {
        self[constant].bounds.bits.value
    }

    /// Drops every value that none of these states holds, and renumbers their handles.
    pub fn compact<'s>(&mut self, states: impl Iterator<Item = &'s mut State>) {
        const DROPPED: ValueId = ValueId::NOT_INIT;
        let mut kept = self.entries[..ValueId::FIXED].to_vec();
        let mut moved = vec![DROPPED; self.entries.len()];
        let mut keep = |handle: &mut ValueId| {
            if handle.index() >= ValueId::FIXED {
                let new = &mut moved[handle.index()];
                if *new == DROPPED {
                    *new = ValueId::new(kept.len(), handle.tags());
                    kept.push(Entry { value: self.entries[handle.index()].value, bare: *new });
                }
                *handle = *new;
            }
        };
        states.for_each(|state| state.for_each_handle(&mut keep));
        self.entries.clear();
        self.entries.extend_from_slice(&kept);
        self.recent.fill(ValueId::NOT_INIT);
        self.constants.fill((0, ValueId::ZERO));
        self.pointers.fill(NO_POINTER);
        for &Entry { ref value, bare: handle } in
            kept.iter().skip(1).rev().filter(|entry| !entry.bare.has_id())
        {
            if handle.is_constant() {
                self.constants[place_of_constant(value.bounds.bits.value)] =
                    (value.bounds.bits.value, handle);
            } else {
                let place = self.place_of(value);
                self.recent[place] = handle;
            }
        }
    }
}

impl Index<ValueId> for Pool {
    type Output = Value;

    #[inline]
    fn index(&self, handle: ValueId) -> &Value {
        &self.entries.item(handle.index()).value
    }
}
