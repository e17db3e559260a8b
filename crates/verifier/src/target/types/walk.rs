//! Finds what lies at an offset into a struct, through nested structs, unions and arrays.

use bpfv_btf::{Kind, Member, Type};

use super::{Types, logged_name, type_tag};
use crate::fault::WalkFault;
use crate::target::{Feature, TypeRef};

/// How many nested types a walk enters before it takes them for a cycle.
const MAX_DEPTH: usize = 256;

/// What an access lands on.
#[derive(Clone, Copy, Debug)]
pub enum Landing<'a> {
    Scalar,
    /// A pointer to a struct or a union.
    Object {
        pointee: Type<'a>,
        member: Member<'a>,
        space: Option<Space>,
    },
    /// A pointer to anything else.
    Memory,
}

/// What a pointer's type tag says of the memory behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Space {
    User,
    Percpu,
    Rcu,
}

impl Space {
    /// The annotation on the target of a pointer type.
    pub fn of(pointer: Type<'_>) -> Option<Space> {
        pointer.target().modifier_chain().filter_map(type_tag).find_map(|tag| match tag {
            "user" => Some(Space::User),
            "percpu" => Some(Space::Percpu),
            "rcu" => Some(Space::Rcu),
            _ => None,
        })
    }
}

/// A position inside a type, which moves inwards one member at a time.
pub struct Walk<'a> {
    ty: Type<'a>,
    off: i64,
    size: i64,
    /// Whether an access past the end may land in a trailing flexible array.
    flexible: bool,
    /// Whether that array may be one of integers.
    flexible_integers: bool,
    /// Whether passing through a union makes the result untrusted.
    distrusts_unions: bool,
    /// Whether it has passed through such a union.
    pub ambiguous: bool,
}

enum Step<'a> {
    /// It has entered a member of struct type, at its first byte if `at_start`.
    Entered {
        at_start: bool,
    },
    Landed(Landing<'a>),
}

impl<'a> Walk<'a> {
    /// `allocated` tells that the object came from `bpf_obj_new`, and so ends where its type does.
    pub fn new(types: Types<'a>, ty: TypeRef, off: i32, size: u32, allocated: bool) -> Walk<'a> {
        let target = types.kernel.target();
        Walk {
            ty: types.get(ty),
            off: off.into(),
            size: size.into(),
            flexible: !(allocated && target.has(Feature::AllocatedObjectsEndWithTheirType)),
            flexible_integers: target.has(Feature::ReadsFlexibleIntegers),
            distrusts_unions: target.has(Feature::TracksTrust),
            ambiguous: false,
        }
    }

    /// Goes inwards until the access lands on something that is not a struct.
    pub fn land(&mut self) -> Result<Landing<'a>, WalkFault> {
        for _ in 0..MAX_DEPTH {
            if let Step::Landed(landing) = self.step()? {
                return Ok(landing);
            }
        }
        Err(WalkFault::NotStruct { name: self.name() })
    }

    fn name(&self) -> String {
        logged_name(self.ty.name())
    }

    fn step(&mut self) -> Result<Step<'a>, WalkFault> {
        self.ty = self.ty.skip_modifiers();
        if !self.ty.is_composite() {
            return Err(WalkFault::NotStruct { name: self.name() });
        }
        let members = self.ty.members().len();
        self.ambiguous |= self.distrusts_unions && self.ty.kind() == Kind::Union && members != 1;
        let end = self.off + self.size;
        if end > self.ty.declared_size().unwrap_or(0).into() {
            return self.enter_flexible_array().ok_or_else(|| WalkFault::BeyondStruct {
                name: self.name(),
                off: self.off as u32,
                size: self.size as u32,
            });
        }
        for member in (self.first_candidate(members)..members).filter_map(|index| self.ty.member(index)) {
            let start = i64::from(member.byte_offset());
            // Quirk: an access of no bytes misses even the member that starts where it does.
            if end <= start {
                break;
            }
            if member.bitfield_size != 0 {
                let field_end = (u64::from(member.bit_offset) + u64::from(member.bitfield_size)).div_ceil(8);
                if self.off <= start && field_end as i64 <= end {
                    return Ok(Step::Landed(Landing::Scalar));
                }
                continue;
            }
            if self.off < start {
                break;
            }
            let size = member
                .ty()
                .size()
                .ok_or_else(|| WalkFault::UnsizedMember { member: logged_name(member.name()) })?;
            if self.off < start + i64::from(size) {
                return self.enter(member, start + i64::from(size));
            }
        }
        Err(WalkFault::NoField { name: self.name(), off: self.off as i32 })
    }

    /// The members of a struct lie in order and apart, so only one that starts before the access
    /// can reach it. Kernel structs have hundreds, hence the bisection.
    fn first_candidate(&self, members: usize) -> usize {
        let (mut low, mut high) = (0, if self.ty.kind() == Kind::Union { 0 } else { members });
        while low < high {
            let middle = low.midpoint(high);
            if self.ty.member(middle).is_some_and(|member| i64::from(member.byte_offset()) < self.off) {
                low = middle + 1;
            } else {
                high = middle;
            }
        }
        low.saturating_sub(1)
    }

    /// Moves into the member that holds the first byte of the access and ends at `member_end`.
    fn enter(&mut self, member: Member<'a>, member_end: i64) -> Result<Step<'a>, WalkFault> {
        let mut start = i64::from(member.byte_offset());
        let mut ty = member.ty().skip_modifiers();
        if ty.array().is_some() {
            // The member has a size, so its dimensions end.
            while let Some(array) = ty.array() {
                ty = ty.btf().ty(array.element).skip_modifiers();
            }
            start = self.off - (self.off - start) % i64::from(ty.size().unwrap_or(1).max(1));
        }
        if ty.is_composite() {
            (self.ty, self.off) = (ty, self.off - start);
            return Ok(Step::Entered { at_start: self.off == 0 });
        }
        let (off, size) = (self.off as u32, self.size as u32);
        if ty.is_ptr() {
            if size != 8 || self.off != start {
                let (member, name, start) = (logged_name(member.name()), self.name(), start as u32);
                return Err(WalkFault::PartOfPointer { member, start, name, off, size });
            }
            let pointee = ty.target().skip_modifiers();
            return Ok(Step::Landed(match pointee.is_composite() {
                true => Landing::Object { pointee, member, space: Space::of(ty) },
                false => Landing::Memory,
            }));
        }
        if self.off + self.size > member_end && !self.ambiguous {
            let (member, name, end) = (logged_name(member.name()), self.name(), member_end as u32);
            return Err(WalkFault::BeyondMember { member, end, name, off, size });
        }
        Ok(Step::Landed(Landing::Scalar))
    }

    fn enter_flexible_array(&mut self) -> Option<Step<'a>> {
        let last = self.ty.members().next_back().filter(|_| self.flexible)?;
        let array = last.ty().skip_modifiers().array().filter(|array| array.len == 0)?;
        let into_array = Some(self.off - i64::from(last.byte_offset())).filter(|&off| off >= 0)?;
        let element = self.ty.btf().ty(array.element).skip_modifiers();
        if element.is_int() && self.flexible_integers {
            return Some(Step::Landed(Landing::Scalar));
        }
        let stride = element.declared_size().filter(|&size| size != 0 && element.is_composite())?;
        (self.ty, self.off) = (element, into_array % i64::from(stride));
        Some(Step::Entered { at_start: false })
    }
}

/// How closely a pointer's type has to match the one that is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    /// The very type, at offset 0.
    Exact,
    /// Also a struct that is embedded where the pointer points.
    Embedded,
    /// The same, within an object that came from `bpf_obj_new`.
    EmbeddedInAllocated,
}

impl Types<'_> {
    /// Whether a pointer `off` bytes into a `have` points to a `want`.
    ///
    /// # Errors
    /// If it does not. The fault, if any, is what the kernel logs on its way to finding that out.
    pub fn points_to(
        self,
        have: TypeRef,
        off: i32,
        want: TypeRef,
        how: Match,
    ) -> Result<(), Option<WalkFault>> {
        if off == 0 && have == want {
            return Ok(());
        }
        if how == Match::Exact {
            return Err(None);
        }
        let mut walk = Walk::new(self, have, off, 1, how == Match::EmbeddedInAllocated);
        for _ in 0..MAX_DEPTH {
            match walk.step()? {
                Step::Entered { at_start: true } if TypeRef::of(have.source, walk.ty) == want => {
                    return Ok(());
                }
                Step::Entered { .. } => {}
                Step::Landed(_) => break,
            }
        }
        Err(None)
    }

    /// Whether one type is the other's `___init` twin, which must not stand in for it.
    pub fn are_init_twins(self, a: TypeRef, b: TypeRef) -> bool {
        let (a, b) = (self.name(a), self.name(b));
        a.strip_suffix("___init") == Some(b) || b.strip_suffix("___init") == Some(a)
    }
}
