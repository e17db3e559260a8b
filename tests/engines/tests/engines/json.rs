//! Maps as JSON.

use std::sync::Arc;

use bpfv_abi::{MapDef, MapType};
use bpfv_btf::{BtfBuilder, Linkage, SectionVar, TypeId};
use bpfv_engine_tests::hex;
use bpfv_runtime::{Runtime, json};

fn runtime() -> Runtime {
    let mut types = BtfBuilder::new();
    let (byte, short, word) =
        (types.int("char", 1, true), types.int("short", 2, true), types.int("u32", 4, false));
    let (name, pair) = (types.array(byte, word, 4), types.array(short, word, 2));
    let colour = types.enumeration("colour", 4, &[("RED", 0), ("GREEN", 1)]);
    let either = types.union("", 4, &[("low", short), ("whole", word)]);
    let record = types.structure(
        "record",
        16,
        &[("name", name, 0), ("pair", pair, 32), ("colour", colour, 64), ("", either, 96)],
    );
    let variables = [("first", 0), ("second", 4)].map(|(name, offset)| SectionVar {
        type_id: types.variable(name, word, Linkage::Global),
        offset,
        size: 4,
    });
    let section = types.section(".data", 8, &variables);
    let typed = |def, btf_key: TypeId, btf_value| MapDef { btf_key, btf_value, ..def };
    let plain = MapDef::new("plain", MapType::Hash, 2, 3, 2);
    let maps = [
        typed(MapDef::new("records", MapType::Hash, 4, 16, 4), word, record),
        MapDef {
            data: hex("01000000 02000000"),
            ..typed(MapDef::new(".data", MapType::Array, 4, 8, 1), TypeId::VOID, section)
        },
        MapDef { frozen: true, ..MapDef::new(".rodata", MapType::Array, 4, 4, 1) },
        MapDef::new("each", MapType::PercpuArray, 4, 8, 1000),
        MapDef::new("fifo", MapType::Queue, 0, 4, 2),
        MapDef::new("jumps", MapType::ProgArray, 4, 4, 2),
        MapDef { inner: Some(Box::new(plain.clone())), ..MapDef::new("outer", MapType::HashOfMaps, 4, 4, 2) },
        plain,
    ];
    Runtime::builder(maps.into()).types(Some(Arc::new(types.build().unwrap()))).cpus(2).build().unwrap()
}

fn saved(runtime: &Runtime) -> String {
    let mut text = Vec::new();
    json::save(runtime, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}

const EVERY_FORM: &str = r#"{
  "records": [
    {"key": 2, "value": {"name": "ab", "pair": [-1, 2], "colour": "GREEN", "whole": 65537}},
    {"key": 256, "value": {"name": [1, 0, -1, 0], "pair": [0, 0], "colour": 7, "whole": 0}}
  ],
  ".data": {"first": 1, "second": 9},
  "each": [
    {"key": 999, "values": [0, 18446744073709551615]}
  ],
  "fifo": [
    7,
    5
  ],
  "outer": [
    {"key": 1, "value": "plain"},
    {"key": 2, "value": [{"key": 3, "value": "hex:000001"}]}
  ],
  "plain": [
    {"key": 1, "value": "hex:0a0b0c"}
  ]
}
"#;

#[test]
fn what_is_saved_loads_back_unchanged() {
    for document in [EVERY_FORM.to_owned(), format!("\u{feff}\r\n{}", EVERY_FORM.replace('\n', "\r\n"))] {
        let runtime = runtime();
        json::load(&runtime, &document).unwrap();
        assert_eq!(saved(&runtime), EVERY_FORM);
        assert_eq!(
            runtime.map("records").unwrap().lookup(&[2, 0, 0, 0]),
            Ok(hex("61620000 ffff0200 01000000 01000100"))
        );
    }
}

#[test]
fn values_may_be_partial_or_given_in_other_forms() {
    let runtime = runtime();
    let document = r#"{
        "records": [{"value": {"low": "0xFFFF", "pair": [true], "name": "1.2"}, "key": "10.0.0.1"}],
        ".data": {"second": -1.0},
        "each": [{"key": 0, "value": "HEX:01 02 03 04 05:06:07:08"}],
        "jumps": [{"key": 1, "value": "next"}]
    }"#;
    let slots = json::load(&runtime, document).unwrap();
    let lookup = |map, key: [u8; 4]| runtime.map(map).unwrap().lookup(&key).unwrap();
    assert_eq!(lookup("records", [10, 0, 0, 1]), hex("312e3200 01000000 00000000 ffff0000"));
    assert_eq!(lookup(".data", [0; 4]), hex("01000000 ffffffff"));
    assert_eq!(lookup("each", [0; 4]), hex("0102030405060708").repeat(2));
    assert!(matches!(&slots[..], [slot] if (slot.index, &*slot.program, slot.line) == (1, "next", Some(5))));
}

#[test]
fn an_error_names_its_line() {
    let deep = format!(r#""fifo": {}{}"#, "[".repeat(100_000), "]".repeat(100_000));
    let cases = [
        (r#""fifo": [1,]"#, "expected value at column 12"),
        (r#""fifo": [], "fifo": []"#, "'fifo' is given twice"),
        (r#""fofi": []"#, "there is no map 'fofi' among: records, .data"),
        (r#""fifo": [1, 2, 3]"#, "map 'fifo': out of room (E2BIG)"),
        (r#""fifo": [4294967296]"#, "expected an integer of 32 bits, found 4294967296"),
        (r#""fifo": [-2147483649]"#, "expected an integer of 32 bits"),
        (r#""fifo": [1.5]"#, "expected an integer of 32 bits"),
        (r#""fifo": ["::1"]"#, "expected 4 bytes"),
        (r#""fifo": ["hex:0102030"]"#, "expected 4 bytes"),
        (r#""fifo": {}"#, "expected a list of values"),
        (r#"".rodata": []"#, "map '.rodata': it is frozen"),
        (r#"".data": {"third": 3}"#, "'.data' has no 'third'"),
        (r#""records": [{"key": 1}]"#, r#"expected {"key": ..., "value": ...}"#),
        (r#""records": [{"key": 1, "value": {"name": "abcde"}}]"#, "expected at most 4 bytes"),
        (
            r#""records": [{"key": 1, "value": {"pair": [1, 2, 3]}}]"#,
            "the list has 3 items, and there is room for 2",
        ),
        (r#""records": [{"key": 1, "value": {"colour": "BLUE"}}]"#, "expected a value of enum colour"),
        (r#""each": [{"key": 1000, "value": 1}]"#, "map 'each': out of room"),
        (r#""each": [{"key": 0, "values": [1]}]"#, "there are 1 values for 2 CPUs"),
        (r#""jumps": [{"key": 2, "value": "next"}]"#, "map 'jumps': out of room"),
        (r#""outer": [{"key": 1, "value": "fifo"}]"#, "map 'outer': 'fifo' is not like its inner map"),
        (&deep, "expected an integer of 32 bits, found [[["),
    ];
    for (member, message) in cases {
        let error = json::load(&runtime(), &format!("{{\n\n{member}\n}}")).unwrap_err().to_string();
        assert!(error.starts_with(&format!("line 3: {message}")), "{error}");
    }
}

#[test]
fn a_type_that_overlaps_itself_without_end_prints_as_bytes() {
    let mut types = BtfBuilder::new();
    let mut ty = types.int("u8", 3, false);
    for _ in 0..30 {
        ty = types.structure("twice", 3, &[("left", ty, 0), ("right", ty, 0)]);
    }
    assert_eq!(json::value(types.build().unwrap().get(ty), &[1, 2, 3]), r#""hex:010203""#);
}

#[test]
fn text_that_looks_like_raw_bytes_loads_as_it_was_saved() {
    for name in [b"hex:", b"HEX:", b"Hex:"] {
        let (first, second) = (runtime(), runtime());
        json::load(&first, &format!(r#"{{"records": [{{"key": 1, "value": {{"name": {name:?}}}}}]}}"#))
            .unwrap();
        json::load(&second, &saved(&first)).unwrap();
        assert_eq!(second.map("records").unwrap().lookup(&1_u32.to_le_bytes()).unwrap()[..4], name[..]);
    }
}

#[test]
fn a_float_that_json_has_no_number_for_keeps_its_bits() {
    for (size, bytes) in [(4, "0000807f"), (4, "0100c0ff"), (8, "000000000000f0ff"), (2, "003c")] {
        let mut types = BtfBuilder::new();
        let (btf_key, btf_value) = (types.int("u32", 4, false), types.float("float", size));
        let def = MapDef { btf_key, btf_value, ..MapDef::new("ratios", MapType::Hash, 4, size, 1) };
        let runtime =
            Runtime::builder([def].into()).types(Some(Arc::new(types.build().unwrap()))).build().unwrap();
        let entry = |value: &str| format!(r#"{{"key": 1, "value": {value}}}"#);
        let load = |value: &str| json::load(&runtime, &format!(r#"{{"ratios": [{}]}}"#, entry(value)));
        let raw = format!(r#""hex:{bytes}""#);
        load(&raw).unwrap();
        assert!(saved(&runtime).contains(&entry(&raw)), "{}", saved(&runtime));
        let too_large = load(if size == 8 { "1e309" } else { "1e39" }).unwrap_err().to_string();
        assert!(too_large.contains("a number that fits a float"), "{too_large}");
    }
}
