//! Writing types and reading them back, whole and damaged.

use std::sync::Arc;

use bpfv_btf::{Btf, BtfBuilder, Error, Kind, Linkage, Type, TypeId, essential_name};

fn sample() -> BtfBuilder {
    let mut types = BtfBuilder::new();
    let int = types.int("int", 4, true);
    let constant = types.constant(int);
    let row = types.array(constant, int, 3);
    let row = types.typedef("row", row);
    types.composite(Kind::Struct, "grid", 16, [("cells", row, 0, 0), ("dirty", int, 97, 2)]);
    types.structure("grid___old", 4, &[("cell", int, 0)]);
    types.enumeration("sign", 4, &[("MINUS", -1)]);
    let prototype = types.prototype(int, &[("rows", row)]);
    let function = types.function("grid", prototype, Linkage::Global);
    types.decl_tag("arg:ctx", function, Some(0));
    types
}

#[test]
fn what_is_written_is_read_back() {
    let btf = sample().build().unwrap();
    let grid = btf.find("grid", Kind::Struct).unwrap();
    let members: Vec<_> =
        grid.members().map(|it| (it.name(), it.bit_offset, it.bitfield_size, it.ty().size())).collect();
    assert_eq!(members, [("cells", 0, 0, Some(12)), ("dirty", 97, 2, Some(4))]);
    assert_eq!(btf.find("sign", Kind::Enum).unwrap().enumerators().next().unwrap().value, u64::MAX);
    let tag = btf.decl_tags().next().unwrap();
    assert_eq!((tag.tagged_component(), tag.target().linkage()), (Some(0), Some(Linkage::Global)));
}

#[test]
fn a_stored_index_finds_what_parsing_finds() {
    let parsed = sample().build().unwrap();
    let indexed = Btf::with_index(parsed.as_bytes().to_vec().leak(), parsed.index().leak()).unwrap();
    for btf in [&parsed, &indexed] {
        assert_eq!(btf.find_all("grid").map(Type::kind).collect::<Vec<_>>(), [Kind::Struct, Kind::Func]);
        assert_eq!(
            btf.find_flavours("grid").map(Type::name).collect::<Vec<_>>(),
            ["grid", "grid___old", "grid"]
        );
        assert!(btf.find("gri", Kind::Struct).is_none());
    }
}

#[test]
fn a_flavour_is_exactly_three_underscores_inside_a_name() {
    assert_eq!(
        ["a___b___c", "a____b", "___a", "a___"].map(essential_name),
        ["a___b", "a____b", "___a", "a___"]
    );
}

#[test]
fn a_module_continues_the_ids_and_strings_of_its_base() {
    let base = Arc::new(sample().build().unwrap());
    let mut module = BtfBuilder::split(base.clone());
    let id = module.typedef("number", TypeId(1));
    assert!(Btf::parse(module.to_bytes()).is_err());
    let module = module.build().unwrap();
    assert_eq!(
        (id.0, module.ty(id).name(), module.ty(id).target().name()),
        (base.type_count(), "number", "int")
    );
    assert!(module.find("grid", Kind::Struct).is_some() && base.get(id).is_none());
}

#[test]
fn a_cycle_has_no_size_and_a_dangling_id_is_an_error() {
    let mut types = BtfBuilder::new();
    let cycle = types.typedef("cycle", TypeId(1));
    let btf = types.build().unwrap();
    assert!(btf.ty(cycle).size().is_none() && btf.ty(cycle).skip_modifiers().is_void());
    types.pointer(TypeId(3));
    assert!(matches!(types.build(), Err(Error::Type { id: TypeId(2), .. })));
}

#[test]
fn every_truncation_is_an_error() {
    let bytes = sample().to_bytes();
    assert!((0..bytes.len()).all(|len| Btf::parse(bytes[..len].to_vec()).is_err()));
}
