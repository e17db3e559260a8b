//! A traced program's maps and records, with the addresses of functions and stacks in them named.

use std::io;

use bpfv_abi::MapType;
use bpfv_btf::{Kind, TypeId};
use bpfv_runtime::{Map, Runtime, json};
use bpfv_trace::session::Session;
use bpfv_trace::{Frame, Symbols};
use serde::Serialize;
use serde_json::value::RawValue;

use super::Format;
use super::report::{Report, stack_json, write_stack};
use crate::output::{json_line, printable};

/// One entry of a map, or one record. Keys and values are JSON text already.
#[derive(Default)]
struct Entry {
    key: Option<String>,
    /// What the value is called, and the value.
    value: Option<(&'static str, String)>,
    function: Option<String>,
    stack: Vec<Frame>,
}

fn words(bytes: &[u8]) -> Vec<u64> {
    bytes.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word)).collect()
}

impl Entry {
    /// Types do not say which numbers are addresses. A word that is a function's entry is taken for
    /// that function, and two words in a row that lie in functions for the start of a stack.
    fn name_addresses(mut self, symbols: &Symbols, key: &[u8], value: &[u8]) -> Self {
        let (key, value) = (words(key), words(value));
        let in_code = |address: &u64| symbols.is_in_function(*address);
        if let Some(start) = value.windows(2).position(|pair| pair.iter().all(in_code)) {
            let len = value[start..].iter().take_while(|&&address| symbols.is_in_file(address)).count();
            self.stack = symbols.stack(&value[start..start + len]);
        }
        let rest = if self.stack.is_empty() { &value[..] } else { &[] };
        self.function = key.iter().chain(rest).find_map(|&word| symbols.function_at(word));
        self
    }

    fn write(&self, report: &mut Report<'_>, map: &str, prefix: &str) -> io::Result<()> {
        #[derive(Serialize)]
        struct Line<'a, S> {
            map: &'a str,
            #[serde(flatten)]
            parts: std::collections::BTreeMap<&'a str, &'a RawValue>,
            #[serde(skip_serializing_if = "Option::is_none")]
            function: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            stack: Option<S>,
        }
        if report.format == Format::Json {
            let parts = self
                .key
                .iter()
                .map(|key| ("key", key))
                .chain(self.value.iter().map(|(label, value)| (*label, value)));
            let parts = parts
                .map(|(label, text)| Ok((label, serde_json::from_str(text)?)))
                .collect::<io::Result<_>>()?;
            let stack = (!self.stack.is_empty()).then(|| stack_json(&self.stack));
            return json_line(report.out, &Line { map, parts, function: self.function.as_deref(), stack });
        }
        let function = self.function.as_ref().map(|function| format!(" ({function})")).unwrap_or_default();
        let value = self.value.as_ref().map_or("", |(_, value)| value);
        let text =
            self.key.as_ref().map_or(format!("{value}{function}"), |key| format!("{key}{function}: {value}"));
        writeln!(report.out, "{}", printable(&format!("{prefix}{}", text.trim_end())))?;
        write_stack(report.out, &self.stack)
    }
}

pub fn write_record(report: &mut Report<'_>, symbols: &Symbols, map: &str, data: &[u8]) -> io::Result<()> {
    let digits: String = data.iter().map(|byte| format!("{byte:02x}")).collect();
    let text: String =
        data.iter().map(|&byte| if matches!(byte, b' '..=b'~') { byte.into() } else { '.' }).collect();
    let record = match report.format {
        Format::Json => format!("\"{digits}\""),
        Format::Human => format!("{digits}  {}", text.trim_end_matches('.')),
    };
    let entry = Entry { value: Some(("record", record)), ..Entry::default() };
    entry.name_addresses(symbols, &[], data).write(report, map, &format!("{map}: "))
}

/// Writes every map that a program can change and that has something in it.
pub fn write_all(report: &mut Report<'_>, session: &Session) -> io::Result<()> {
    let Some((runtime, threads)) = session.maps() else { return Ok(()) };
    for map in runtime.maps().filter(|map| !map.def().frozen) {
        let entries = entries(runtime, &map, threads, session.symbols());
        if report.format == Format::Human && !entries.is_empty() {
            writeln!(report.out, "{}:", printable(map.name()))?;
        }
        entries.iter().try_for_each(|entry| entry.write(report, map.name(), "  "))?;
    }
    Ok(())
}

/// A map's entries by key. Of a per-CPU map only the first `threads` copies have been used.
fn entries(runtime: &Runtime, map: &Map, threads: usize, symbols: &Symbols) -> Vec<Entry> {
    let def = map.def();
    let ty = |id: TypeId| runtime.types()?.get(id).filter(|ty| !ty.is_void());
    let has_keys = def.key_size > 0 && ty(def.btf_value).is_none_or(|ty| ty.kind() != Kind::Datasec);
    let is_array = matches!(def.map_type, MapType::Array | MapType::PercpuArray);
    let mut pairs: Vec<_> = map
        .entries()
        .filter(|(_, value)| !(is_array && has_keys) || value.iter().any(|&byte| byte != 0))
        .collect();
    pairs.sort_by(|(a, _), (b, _)| if a.len() <= 8 { a.iter().rev().cmp(b.iter().rev()) } else { a.cmp(b) });
    let entry = |(key, value): &(Vec<u8>, Vec<u8>)| {
        let key_text = has_keys.then(|| json::value(ty(def.btf_key), key));
        if def.map_type == MapType::StackTrace {
            return Entry { key: key_text, stack: symbols.stack(&words(value)), ..Entry::default() };
        }
        let copies: Vec<_> = value
            .chunks(def.value_size as usize)
            .take(threads)
            .map(|copy| json::value(ty(def.btf_value), copy))
            .collect();
        let text = if map.per_cpu_copies().is_some() {
            ("values", format!("[{}]", copies.join(", ")))
        } else {
            ("value", copies.concat())
        };
        let first_copy = value.get(..def.value_size as usize).unwrap_or_default();
        Entry { key: key_text, value: Some(text), ..Entry::default() }
            .name_addresses(symbols, key, first_copy)
    };
    pairs.iter().map(entry).collect()
}
