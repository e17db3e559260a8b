//! The members of structs and classes, and which C++ classes may not travel in registers.

use gimli::constants as dw;

use super::entries::{Entry, MAX_HOPS};

/// A member that takes up room. A base class is one without a name.
pub struct Member<'a> {
    pub name: &'a str,
    pub ty: Option<Entry<'a>>,
    pub bit_offset: u32,
    pub bitfield_size: u32,
}

pub fn is_composite(entry: &Entry<'_>) -> bool {
    [dw::DW_TAG_structure_type, dw::DW_TAG_class_type, dw::DW_TAG_union_type].contains(&entry.tag())
}

/// The members, by offset.
pub fn members<'a>(composite: &Entry<'a>) -> Vec<Member<'a>> {
    let mut members: Vec<_> = composite.children().iter().filter_map(member).collect();
    members.sort_by_key(|member| member.bit_offset);
    members
}

fn member<'a>(entry: &Entry<'a>) -> Option<Member<'a>> {
    let takes_room = [dw::DW_TAG_member, dw::DW_TAG_inheritance].contains(&entry.tag())
        && !entry.has(dw::DW_AT_declaration);
    let bytes = match entry.number(dw::DW_AT_data_member_location) {
        // A virtual base lies wherever the object says.
        None if entry.has(dw::DW_AT_data_member_location) => return None,
        bytes => bytes.filter(|_| takes_room).or(takes_room.then_some(0))?,
    };
    let width = entry.number(dw::DW_AT_bit_size).unwrap_or(0);
    let bits = match entry.number(dw::DW_AT_bit_offset) {
        // Before DWARF 5, a bitfield is counted from the top of its storage unit.
        Some(from_top) => {
            entry.number(dw::DW_AT_byte_size)?.checked_mul(8)?.checked_sub(from_top)?.checked_sub(width)?
        }
        None => entry.number(dw::DW_AT_data_bit_offset).unwrap_or(0),
    };
    let bit_offset = bytes.checked_mul(8)?.checked_add(bits)?.try_into().ok()?;
    Some(Member {
        name: entry.name(),
        ty: entry.ty(),
        bit_offset,
        bitfield_size: u8::try_from(width).ok()?.into(),
    })
}

/// Whether a class has a destructor, a copy or move constructor or a virtual table of its own or in
/// a member. Clang says so; for GCC it has to be worked out.
pub fn is_non_trivial(class: &Entry<'_>, budget: &mut u32) -> bool {
    if let Some(convention) = class.number(dw::DW_AT_calling_convention) {
        return convention == u64::from(dw::DW_CC_pass_by_reference.0);
    }
    let Some(left) = budget.checked_sub(1) else { return false };
    *budget = left;
    class.children().iter().any(|child| match child.tag() {
        dw::DW_TAG_subprogram => child.has(dw::DW_AT_virtuality) || is_copier_or_destructor(child, class),
        dw::DW_TAG_member | dw::DW_TAG_inheritance if !child.has(dw::DW_AT_declaration) => {
            child.has(dw::DW_AT_virtuality)
                || inner_type(child).is_some_and(|ty| is_composite(&ty) && is_non_trivial(&ty, budget))
        }
        _ => false,
    })
}

fn is_copier_or_destructor(method: &Entry<'_>, class: &Entry<'_>) -> bool {
    let defaulted = method.number(dw::DW_AT_defaulted) == Some(dw::DW_DEFAULTED_in_class.0.into());
    if defaulted || method.has(dw::DW_AT_deleted) || method.has(dw::DW_AT_artificial) {
        return false;
    }
    let copies = || match &method.children()[..] {
        [_this, source] => inner_type(source)
            .filter(|ty| [dw::DW_TAG_reference_type, dw::DW_TAG_rvalue_reference_type].contains(&ty.tag()))
            .and_then(|reference| inner_type(&reference))
            .is_some_and(|ty| ty.id() == class.id()),
        _ => false,
    };
    method.name().starts_with('~') || class.name().split('<').next() == Some(method.name()) && copies()
}

/// The entry's type, without typedefs, qualifiers and array bounds.
fn inner_type<'a>(entry: &Entry<'a>) -> Option<Entry<'a>> {
    let wrappers =
        [dw::DW_TAG_typedef, dw::DW_TAG_const_type, dw::DW_TAG_volatile_type, dw::DW_TAG_array_type];
    std::iter::successors(entry.ty(), Entry::ty).take(MAX_HOPS).find(|ty| !wrappers.contains(&ty.tag()))
}
