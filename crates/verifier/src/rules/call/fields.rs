//! Arguments that point at a special field of a map value or an allocated object.

use bpfv_isa::Reg;

use crate::fault::{CallFault, Rejection, Result};
use crate::rules::{Rules, View};
use crate::state::{Id, Kind, Pointee, Value};
use crate::target::maps::MapInfo;
use crate::target::maps::fields::{Field, FieldKind, Flaw, Record};
use crate::target::{MapRef, Wording};

/// A map, and which of the inner maps that share its template it is.
pub(super) type MapInstance = (MapRef, Id);

/// How much the kernel checks of a pointer to a field.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FieldUse {
    Checked,
    /// Only that the known part of its offset is the field's.
    OffsetOnly,
}

/// What a kernel that explains a missing field gives as its offset.
const NO_SUCH_FIELD: i64 = -22;

/// How many kptrs a kernel that explains a missing field allows in a map value.
const MAX_KPTRS: usize = 8;

pub(super) fn map_instance(value: &Value) -> Option<MapInstance> {
    if let Pointee::Map { map, uid } = value.target { Some((map, uid)) } else { None }
}

/// A pointer's offset, taking any unknown bits for zeroes.
pub(super) fn known_offset(value: &Value) -> i64 {
    (value.bounds.bits.value as i64).wrapping_add(value.off.into())
}

impl<'a, V: View> Rules<'a, V> {
    /// The special fields of what a value points to.
    #[inline(always)]
    pub(super) fn record_of(&self, value: &Value) -> Option<&'a Record> {
        match value.target {
            Pointee::Map { map, .. } if value.ty.is(Kind::MapValue) => {
                Some(&self.analysis.maps.get(map).record)
            }
            Pointee::Btf(ty) if value.ty.is_allocated() => self.analysis.maps.objects.record(ty),
            _ => None,
        }
    }

    /// Checks that a register points at the one field of this kind.
    pub(super) fn check_field(&self, reg: Reg, kind: FieldKind, usage: FieldUse) -> Result {
        let value = self.view.reg(reg);
        let field = self.record_of(value).and_then(|record| record.first(kind));
        if usage == FieldUse::Checked {
            check_offset_is_constant(reg, value, kind.name())?;
            let map = self.typed_map_of(value, kind.name())?;
            if field.is_none() {
                return Err(self.missing_field(map, kind));
            }
        }
        let (off, expected) = (known_offset(value), field.map_or(NO_SUCH_FIELD, |field| field.offset.into()));
        if off == expected && field.is_some() {
            return Ok(());
        }
        let says_where = kind != FieldKind::SpinLock || !self.says(Wording::ExplainsMissingFields);
        Err(CallFault::NotAtField { off, field: kind.name(), expected: says_where.then_some(expected) }
            .into())
    }

    /// The referenced kptr that a register points at.
    pub(super) fn kptr_field_at(&self, reg: Reg) -> Result<Field> {
        let value = self.view.reg(reg);
        if self.says(Wording::ExplainsMissingFields) {
            check_offset_is_constant(reg, value, "kptr")?;
        }
        let map = self.typed_map_of(value, "bpf_kptr_xchg")?;
        check_offset_is_constant(reg, value, "kptr")?;
        let Some(record) = self.record_of(value).filter(|record| record.any(FieldKind::is_kptr)) else {
            return Err(match self.says(Wording::ExplainsMissingFields) {
                true => self.missing_field(map, FieldKind::KptrRef),
                false => {
                    let holder = format!("R{}", reg.number());
                    CallFault::FieldMissing { holder, lack: "has no valid kptr".into() }.into()
                }
            });
        };
        let off = known_offset(value) as i32;
        match record.at(off.into()).filter(|field| field.kind.is_kptr()) {
            None => Err(CallFault::NotAtKptr(off).into()),
            Some(field) if field.kind == FieldKind::KptrUnref => {
                Err(CallFault::KptrNotReferenced(off).into())
            }
            Some(field) => Ok(*field),
        }
    }

    /// The map that a value points into, if it points into one; the kernel must know its types.
    fn typed_map_of(&self, value: &Value, what: &'static str) -> Result<Option<&'a MapInfo<'a>>> {
        match value.map().map(|map| self.analysis.maps.get(map)) {
            Some(map) if !map.has_btf => {
                Err(CallFault::MapHasNoBtf { map: map.def.kernel_name.clone(), what }.into())
            }
            map => Ok(map),
        }
    }

    #[cold]
    fn missing_field(&self, map: Option<&MapInfo<'_>>, kind: FieldKind) -> Rejection {
        let name = kind.name();
        let explained = map.filter(|_| self.says(Wording::ExplainsMissingFields)).map(|map| map.flaw(kind));
        let lack = match explained {
            Some(Some(Flaw::TooMany)) if kind.is_kptr() => format!("has more than {MAX_KPTRS} kptr"),
            Some(flaw) if !kind.is_kptr() => match flaw {
                None => format!("doesn't have 'struct {name}'"),
                Some(Flaw::TooMany) => format!("has more than one 'struct {name}'"),
                Some(_) => format!("is not a struct type or {name} is mangled"),
            },
            _ => format!("has no valid {name}"),
        };
        let holder =
            map.map_or_else(|| "local 'kptr'".into(), |map| format!("map '{}'", map.def.kernel_name));
        CallFault::FieldMissing { holder, lack }.into()
    }
}

#[inline(always)]
pub(super) fn check_offset_is_constant(reg: Reg, value: &Value, field: &'static str) -> Result {
    match value.bounds.as_const() {
        Some(_) => Ok(()),
        None => Err(CallFault::FieldOffsetNotConstant { reg, field }.into()),
    }
}
