//! The maps that the `map_json` target fills: one of each form, with every kind of type.

use std::sync::{Arc, LazyLock};

use bpfv_abi::{MapDef, MapType};
use bpfv_btf::{Btf, BtfBuilder, Linkage, SectionVar, TypeId};
use bpfv_runtime::{Runtime, json};

/// A document that names each map.
pub const DOCUMENT: &str = r#"{
  "flows": [{"key": {"address": "192.0.2.1", "port": 80},
             "value": {"name": "eth0", "pair": [-1, "0x2"], "state": "UP", "low": true, "ratio": 0.5}}],
  ".data": {"limit": 9, "last": {"name": [1, 0, -1], "whole": 65537}},
  "per_cpu": [{"key": 1, "values": [0, 18446744073709551615]}, {"key": 2, "value": 3}],
  "queue": [1, 2],
  "stack": [1, 2],
  "routes": [{"key": "hex:18000000 c0000200", "value": 1}],
  "jumps": [{"key": 1, "value": "next"}],
  "outer": [{"key": 1, "value": "plain"}, {"key": 2, "value": [{"key": 1, "value": 2}]}],
  "plain": [{"key": 7, "value": "hex:010203"}]
}"#;

static MAPS: LazyLock<(Arc<[MapDef]>, Arc<Btf>)> = LazyLock::new(|| {
    let mut types = BtfBuilder::new();
    let (byte, short) = (types.int("char", 1, true), types.int("short", 2, true));
    let (word, float) = (types.int("u32", 4, false), types.float("float", 4));
    let (name, pair) = (types.array(byte, word, 8), types.array(short, word, 2));
    let state = types.enumeration("state", 4, &[("DOWN", 0), ("UP", 1), ("GONE", -1)]);
    let either = types.union("", 4, &[("low", short), ("whole", word)]);
    let flow = types.structure("flow", 8, &[("address", word, 0), ("port", short, 32)]);
    let members = [
        ("name", name, 0),
        ("pair", pair, 64),
        ("state", state, 96),
        ("", either, 128),
        ("ratio", float, 160),
    ];
    let record = types.structure("record", 24, &members);
    let variables = [("limit", word, 0, 4), ("last", record, 4, 24)].map(|(name, ty, offset, size)| {
        SectionVar { type_id: types.variable(name, ty, Linkage::Global), offset, size }
    });
    let section = types.section(".data", 28, &variables);

    let typed = |def, btf_key, btf_value| MapDef { btf_key, btf_value, ..def };
    let plain = MapDef::new("plain", MapType::Hash, 2, 3, 4);
    let maps = [
        typed(MapDef::new("flows", MapType::Hash, 8, 24, 4), flow, record),
        typed(MapDef::new(".data", MapType::Array, 4, 28, 1), TypeId::VOID, section),
        MapDef::new("per_cpu", MapType::PercpuArray, 4, 8, 4),
        MapDef::new("queue", MapType::Queue, 0, 4, 4),
        MapDef::new("stack", MapType::Stack, 0, 4, 4),
        MapDef::new("routes", MapType::LpmTrie, 8, 4, 4),
        MapDef::new("jumps", MapType::ProgArray, 4, 4, 4),
        MapDef { inner: Some(Box::new(plain.clone())), ..MapDef::new("outer", MapType::HashOfMaps, 4, 4, 4) },
        plain,
    ];
    (maps.into(), Arc::new(types.build().unwrap()))
});

/// The maps, empty.
pub fn runtime() -> Runtime {
    Runtime::builder(MAPS.0.clone()).types(Some(MAPS.1.clone())).cpus(2).build().unwrap()
}

/// The maps' contents as JSON.
pub fn saved(runtime: &Runtime) -> String {
    let mut text = Vec::new();
    json::save(runtime, &mut text).unwrap();
    String::from_utf8(text).unwrap()
}
