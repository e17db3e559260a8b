//! From JSON to a value's bytes. What the JSON does not mention is left as it is.

use std::collections::HashMap;
use std::net::IpAddr;
use std::ops::Range;

use bpfv_btf::{Kind, Type};

use super::text::Json;
use super::{MAX_DEPTH, Part, RAW_PREFIX, has_parts, has_raw_prefix, mask, number_of};
use crate::Error;

/// The most members that one object may choose among, those of anonymous members included.
const MAX_PARTS: usize = 1 << 17;

pub(super) fn value(ty: Option<Type<'_>>, json: Json<'_>, into: &mut [u8]) -> Result<(), Error> {
    nested(ty.map(Type::skip_modifiers), json, into, 0)
}

fn nested(ty: Option<Type<'_>>, json: Json<'_>, into: &mut [u8], depth: u32) -> Result<(), Error> {
    let (string, len) = (json.string(), into.len());
    let element = ty.and_then(|ty| Some(ty.btf().ty(ty.array()?.element).skip_modifiers()));
    let is_text = element.is_some_and(|element| element.name() == "char");
    if let Some(bytes) = string.as_deref().and_then(|string| literal(string, is_text)) {
        let bytes =
            bytes.filter(|bytes| bytes.len() == len).ok_or_else(|| json.expected(format!("{len} bytes")))?;
        into.copy_from_slice(&bytes);
        return Ok(());
    }
    match (ty, element) {
        _ if depth > MAX_DEPTH => Err(json.error("the value is nested too deeply")),
        (Some(ty), _) if has_parts(ty) => parts(ty, json, into, depth),
        (_, Some(element)) => match string {
            Some(string) if element.size() == Some(1) => text(&string, json, into),
            _ => array(element, json, into, depth),
        },
        (Some(ty), _) if ty.kind() == Kind::Float => float(json, into),
        _ if (1..=16).contains(&len) => number(ty, json, into, 0..8 * len as u32),
        _ => Err(json.expected(format!("\"{RAW_PREFIX}\" and {len} bytes"))),
    }
}

/// The bytes of a string that is hexadecimal (`None` inside if it is malformed) or an IP address.
fn literal(string: &str, is_text: bool) -> Option<Option<Vec<u8>>> {
    if has_raw_prefix(string.as_bytes()) {
        let digits = string[RAW_PREFIX.len()..].chars().filter(|digit| !" :".contains(*digit));
        let digits: Option<Vec<u32>> = digits.map(|digit| digit.to_digit(16)).collect();
        let digits = digits.filter(|digits| digits.len().is_multiple_of(2));
        return Some(
            digits.map(|digits| digits.chunks(2).map(|pair| (pair[0] << 4 | pair[1]) as u8).collect()),
        );
    }
    Some(Some(match string.parse().ok().filter(|_| !is_text)? {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }))
}

fn parts(ty: Type<'_>, json: Json<'_>, into: &mut [u8], depth: u32) -> Result<(), Error> {
    let (mut named, mut visits) = (HashMap::new(), 0);
    let mut pending = vec![(ty, 0..into.len())];
    while let Some((ty, bytes)) = pending.pop() {
        for mut part in Part::all(ty, bytes.len()) {
            part.bytes = bytes.start + part.bytes.start..bytes.start + part.bytes.end;
            visits += 1;
            match part.name {
                _ if visits > MAX_PARTS => return Err(json.error("its type has too many members")),
                "" => pending.push((part.ty, part.bytes)),
                name => _ = named.entry(name).or_insert(part),
            }
        }
    }
    for (name, json) in json.object("an object")? {
        let part =
            named.get(name.as_str()).ok_or_else(|| json.error(format!("'{}' has no '{name}'", ty.name())))?;
        let into = &mut into[part.bytes.clone()];
        match part.bits.clone() {
            Some(bits) => number(Some(part.ty), json, into, bits)?,
            None => nested(Some(part.ty), json, into, depth + 1)?,
        }
    }
    Ok(())
}

fn text(string: &str, json: Json<'_>, into: &mut [u8]) -> Result<(), Error> {
    if string.len() > into.len() {
        return Err(json.expected(format!("at most {} bytes", into.len())));
    }
    into.fill(0);
    into[..string.len()].copy_from_slice(string.as_bytes());
    Ok(())
}

fn array(element: Type<'_>, json: Json<'_>, into: &mut [u8], depth: u32) -> Result<(), Error> {
    let (items, places) =
        (json.list("a list")?, into.chunks_exact_mut(element.size().unwrap_or(0).max(1) as usize));
    if items.len() > places.len() {
        return Err(json.error(format!(
            "the list has {} items, and there is room for {}",
            items.len(),
            places.len()
        )));
    }
    items.into_iter().zip(places).try_for_each(|(item, into)| nested(Some(element), item, into, depth + 1))
}

fn float(json: Json<'_>, into: &mut [u8]) -> Result<(), Error> {
    match (json.text.parse::<f64>(), into.len()) {
        (Ok(number), 4) if (number as f32).is_finite() => {
            into.copy_from_slice(&(number as f32).to_le_bytes())
        }
        (Ok(number), 8) if number.is_finite() => into.copy_from_slice(&number.to_le_bytes()),
        (_, len) => return Err(json.expected(format!("a number that fits a float of {len} bytes"))),
    }
    Ok(())
}

/// As in C, a number may be signed or unsigned whatever its type, if it fits the bits.
fn number(ty: Option<Type<'_>>, json: Json<'_>, into: &mut [u8], bits: Range<u32>) -> Result<(), Error> {
    let (text, mask) = (json.string().unwrap_or_else(|| json.text.to_owned()), mask(bits.len() as u32));
    let named =
        ty.and_then(|ty| ty.enumerators().find(|it| it.name == text)).map(|it| u128::from(it.value) & mask);
    let (negative, digits) = text.strip_prefix('-').map_or((false, text.as_str()), |digits| (true, digits));
    // Many writers of JSON know only floating point.
    let digits = digits.strip_suffix(".0").unwrap_or(digits);
    let magnitude = match digits.to_ascii_lowercase().as_str() {
        "false" if !negative => Some(0),
        "true" if !negative => Some(1),
        digits => {
            digits.strip_prefix("0x").map_or(digits.parse(), |digits| u128::from_str_radix(digits, 16)).ok()
        }
    };
    let limit = if negative { mask / 2 + 1 } else { mask };
    let number = magnitude.filter(|&magnitude| magnitude <= limit);
    let number = named.or(number.map(|number| if negative { number.wrapping_neg() & mask } else { number }));
    let number = number.ok_or_else(|| match ty.filter(|ty| ty.is_enum()) {
        Some(ty) => json.expected(format!("a value of enum {}", ty.name())),
        None => json.expected(format!("an integer of {} bits", bits.len())),
    })?;
    let merged = number_of(into) & !(mask << bits.start) | number << bits.start;
    into.copy_from_slice(&merged.to_le_bytes()[..into.len()]);
    Ok(())
}
