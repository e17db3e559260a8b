//! Finds the special fields of a map value or an allocated object in its BTF.

use std::cell::Cell;

use bpfv_btf::{Kind, Type};

use super::fields::{DESTRUCTIBLE, Field, FieldKind, Flaw, OPAQUE, Record, TAGGED};
use crate::target::types::{tag_values, type_tag};
use crate::target::{Feature, Kernel, TypeRef};

/// How deeply structs and arrays may nest around a field.
const MAX_NESTING: u32 = 32;

/// How many members related searches look at in all. Only types that were made to stall them have more.
const MAX_VISITS: u32 = 1 << 18;

/// One search of a struct or a data section for special fields.
pub(super) struct Search<'a, F> {
    kernel: &'a Kernel,
    wanted: F,
    fields: Vec<Field>,
    /// The kinds whose names have been met, of those that may occur once.
    seen: Vec<FieldKind>,
    visits: &'a Cell<u32>,
}

/// A member or a variable, which may be or hold special fields.
#[derive(Clone, Copy)]
struct Place<'a> {
    ty: Type<'a>,
    offset: u32,
    /// Where its declaration tags are: a struct and a position, or a variable.
    declaration: (Type<'a>, Option<u32>),
    /// The size that a data section gives it.
    size: Option<u32>,
}

impl<'a, F: Fn(FieldKind) -> bool> Search<'a, F> {
    /// Finds the `wanted` fields of `ty`, one of the program's types. `visits` counts the work.
    pub fn run(kernel: &'a Kernel, ty: Type<'_>, visits: &'a Cell<u32>, wanted: F) -> Result<Record, Flaw> {
        let mut search = Search { kernel, wanted, fields: Vec::new(), seen: Vec::new(), visits };
        search.container(ty, 0, 0)?;
        let record = Record { fields: search.fields };
        let size = ty.declared_size().unwrap_or(0);
        let end = record
            .fields
            .iter()
            .try_fold(0, |free, field| field.offset.checked_add(field.size).filter(|_| field.offset >= free));
        let (lock, resilient_lock) = (record.has(FieldKind::SpinLock), record.has(FieldKind::ResSpinLock));
        let shared = record.has(FieldKind::ListNode) && record.has(FieldKind::RbNode);
        let malformed = end.is_none_or(|end| end > size)
            || (lock && resilient_lock)
            || (record.any(FieldKind::is_graph_root) && !lock && !resilient_lock)
            || (shared && !record.has(FieldKind::Refcount));
        if malformed { Err(Flaw::Malformed) } else { Ok(record) }
    }

    fn container(&mut self, ty: Type<'_>, base: u32, depth: u32) -> Result<(), Flaw> {
        if !matches!(ty.kind(), Kind::Struct | Kind::Datasec) {
            return Err(Flaw::Malformed);
        }
        let first = self.fields.len();
        for variable in ty.section_vars() {
            let declared = ty.btf().ty(variable.type_id);
            let (offset, size) = (variable.offset, Some(variable.size));
            self.place(Place { ty: declared.target(), offset, declaration: (declared, None), size }, depth)?;
        }
        for (member, position) in ty.members().zip(0..) {
            if member.bit_offset % 8 != 0 {
                // Quirk: one bitfield that starts inside a byte hides every special field.
                if self.kernel.has(Feature::SpecialFieldsAreAlike) || (self.wanted)(FieldKind::KptrRef) {
                    return Err(Flaw::Malformed);
                }
                continue;
            }
            let (offset, declaration) = (member.byte_offset(), (ty, Some(position)));
            self.place(Place { ty: member.ty(), offset, declaration, size: None }, depth)?;
        }
        for field in &mut self.fields[first..] {
            field.offset = field.offset.checked_add(base).ok_or(Flaw::Malformed)?;
        }
        Ok(())
    }

    fn place(&mut self, place: Place<'_>, depth: u32) -> Result<(), Flaw> {
        self.visits.set(self.visits.get() + 1);
        if self.visits.get() > MAX_VISITS || depth >= MAX_NESTING {
            return Err(Flaw::TooMany);
        }
        let (nests, is_one_search) =
            (self.kernel.has(Feature::FindsNestedFields), self.kernel.has(Feature::SpecialFieldsAreAlike));
        let (ty, count) = if nests { flatten(place.ty)? } else { (place.ty, 1) };
        let stride = if ty.kind() == Kind::Struct { ty.declared_size().unwrap_or(0) } else { 8 };
        if count == 0 {
            return Ok(());
        }
        // Quirk: the name decides. A type that has it but another shape is neither a field nor searched.
        let named = self.opaque_kind(ty);
        if let Some(kind) = named.filter(|_| is_one_search) {
            self.meet(kind)?;
        }
        if place.size.is_some_and(|size| size != 0 && size != stride.wrapping_mul(count)) {
            return Ok(());
        }
        let first = self.fields.len();
        match (ty.kind(), named) {
            (_, Some(kind))
                if !place.offset.is_multiple_of(kind.size(self.kernel.target()).min(8)) && !is_one_search =>
            {
                return Err(Flaw::Malformed);
            }
            (Kind::Struct, Some(kind))
                if stride == kind.size(self.kernel.target())
                    && place.offset.is_multiple_of(stride.min(8)) =>
            {
                if !is_one_search {
                    self.meet(kind)?;
                }
                self.add_opaque(kind, place)?;
            }
            (_, Some(_)) => {}
            (Kind::Struct, None) if nests => self.container(ty, place.offset, depth + 1)?,
            (Kind::Struct, None) => {}
            _ if !place.offset.is_multiple_of(8)
                && !is_one_search
                && (self.wanted)(FieldKind::KptrRef)
                && place.size.is_none() =>
            {
                // Quirk: a search of its own for kptrs wants every member aligned like one.
                return Err(Flaw::Malformed);
            }
            (Kind::Ptr | Kind::Volatile, _) if place.offset.is_multiple_of(8) => {
                self.add_pointer(ty, place.offset)?
            }
            _ => {}
        }
        self.repeat(first, count, stride)
    }

    fn opaque_kind(&self, ty: Type<'_>) -> Option<FieldKind> {
        // Few names get past this, and reading one is dear.
        let name = ty.name_starts_with("bpf_").then(|| ty.name())?;
        let &(kind, .., when) = OPAQUE.iter().find(|row| row.1 == name)?;
        (when.holds(self.kernel.target()) && (self.wanted)(kind)).then_some(kind)
    }

    fn meet(&mut self, kind: FieldKind) -> Result<(), Flaw> {
        if self.seen.contains(&kind) {
            return Err(Flaw::TooMany);
        }
        self.seen.extend((!kind.is_graph_root() && !kind.is_graph_node()).then_some(kind));
        Ok(())
    }

    fn add_opaque(&mut self, kind: FieldKind, place: Place<'_>) -> Result<(), Flaw> {
        let mut field = Field {
            kind,
            offset: place.offset,
            size: kind.size(self.kernel.target()),
            pointee: None,
            node_offset: 0,
        };
        if kind.is_graph_root() {
            let node = if kind == FieldKind::ListHead { FieldKind::ListNode } else { FieldKind::RbNode };
            // Looking through 256 tags counts as one visit.
            self.visits.set(self.visits.get() + place.ty.btf().decl_tags().size_hint().0 as u32 / 256);
            let (element, node_offset) = graph_element(place, node).ok_or(Flaw::Malformed)?;
            (field.pointee, field.node_offset) = (Some(element), node_offset);
        }
        self.fields.push(field);
        Ok(())
    }

    fn add_pointer(&mut self, ty: Type<'_>, offset: u32) -> Result<(), Flaw> {
        if !(self.wanted)(FieldKind::KptrRef) {
            return Ok(());
        }
        if let Some((kind, target)) =
            tagged_pointer(self.kernel, ty)?.filter(|&(kind, _)| (self.wanted)(kind))
        {
            let pointee = Some(self.resolve(kind, target).ok_or(Flaw::UnknownType)?);
            self.fields.push(Field {
                kind,
                offset,
                size: kind.size(self.kernel.target()),
                pointee,
                node_offset: 0,
            });
        }
        Ok(())
    }

    /// A pointer's target is the kernel's struct of that name, or failing that the program's own.
    fn resolve(&self, kind: FieldKind, target: Type<'_>) -> Option<TypeRef> {
        let Some(own) = self.kernel.find_struct(target.name()) else {
            return self.kernel.has(Feature::HasAllocatedObjects).then(|| TypeRef::program(target.id()));
        };
        let releasable =
            || DESTRUCTIBLE.iter().any(|row| row.0 == target.name() && row.1.holds(self.kernel.target()));
        (kind != FieldKind::KptrRef || releasable()).then_some(own)
    }

    /// Copies the fields from `first` on for each further element of an array.
    fn repeat(&mut self, first: usize, count: u32, stride: u32) -> Result<(), Flaw> {
        let found = self.fields.len() - first;
        if found == 0 {
            return Ok(());
        }
        if count > 1 && !self.fields[first..].iter().all(|field| field.kind.is_repeatable()) {
            return Err(Flaw::Malformed);
        }
        if first as u64 + found as u64 * u64::from(count) > self.kernel.target().limits().special_fields {
            return Err(Flaw::TooMany);
        }
        for index in first..first + found * (count as usize - 1) {
            let field = self.fields[index];
            self.fields
                .push(Field { offset: field.offset.checked_add(stride).ok_or(Flaw::Malformed)?, ..field });
        }
        Ok(())
    }
}

/// The element type and the total length of an array of any rank; other types count once.
fn flatten(mut ty: Type<'_>) -> Result<(Type<'_>, u32), Flaw> {
    let mut count = 1_u32;
    for _ in 0..MAX_NESTING {
        let Some(array) = ty.array() else { return Ok((ty, count)) };
        (ty, count) = (ty.btf().ty(array.element), count.wrapping_mul(array.len));
    }
    Err(Flaw::TooMany)
}

/// The kind and the target of a pointer with a type tag.
pub(super) fn tagged_pointer<'a>(
    kernel: &Kernel,
    ty: Type<'a>,
) -> Result<Option<(FieldKind, Type<'a>)>, Flaw> {
    let volatile = ty.kind() == Kind::Volatile && kernel.has(Feature::FindsNestedFields);
    let pointer = if volatile { ty.target() } else { ty };
    if kernel.has(Feature::TagsInAnyOrder) && pointer.is_ptr() {
        return tagged_anywhere(kernel, pointer.target());
    }
    let Some(tag) = type_tag(pointer.target()).filter(|_| pointer.is_ptr()) else { return Ok(None) };
    let target = pointer.target().target();
    match TAGGED.iter().find(|row| row.1 == tag && row.2.holds(kernel.target())) {
        Some(row) if target.kind() != Kind::TypeTag && target.skip_modifiers().kind() == Kind::Struct => {
            Ok(Some((row.0, target.skip_modifiers())))
        }
        _ => Err(Flaw::Malformed),
    }
}

/// The same where the tag may stand anywhere among the modifiers of `target`, and others are passed over.
fn tagged_anywhere<'a>(kernel: &Kernel, target: Type<'a>) -> Result<Option<(FieldKind, Type<'a>)>, Flaw> {
    let kind_of =
        |tag| TAGGED.iter().find(|row| row.1 == tag && row.2.holds(kernel.target())).map(|row| row.0);
    let mut kinds = target.modifier_chain().filter_map(type_tag).filter_map(kind_of);
    let (Some(kind), target) = (kinds.next(), target.skip_modifiers()) else { return Ok(None) };
    let is_plain = kinds.all(|other| other == kind) && target.kind() == Kind::Struct;
    if is_plain { Ok(Some((kind, target))) } else { Err(Flaw::Malformed) }
}

/// Follows a `contains:STRUCT:MEMBER` tag to the element type and the offset of its node.
fn graph_element(root: Place<'_>, node_kind: FieldKind) -> Option<(TypeRef, u32)> {
    let (declared, position) = root.declaration;
    let mut tags = tag_values(declared, position, "contains:");
    let (element, node) = tags.next().filter(|_| tags.next().is_none())?.split_once(':')?;
    let element = declared.btf().find(element, Kind::Struct)?;
    let node = element.member_named(node).filter(|_| !node.is_empty())?;
    let fits =
        node.ty().kind() == Kind::Struct && node.ty().name() == node_kind.name() && node.bit_offset % 64 == 0;
    fits.then(|| (TypeRef::program(element.id()), node.byte_offset()))
}
