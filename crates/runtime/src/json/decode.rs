//! From a value's bytes to JSON.

use std::fmt::Write;

use bpfv_btf::{Kind, Type};

use super::{MAX_DEPTH, Part, RAW_PREFIX, has_parts, has_raw_prefix, is_signed, mask, number_of};

/// Members that overlap could otherwise multiply the text without bound.
const NODES_PER_BYTE: usize = 64;

/// A value as one line of JSON. Without a type that fits, it is a number or its bytes in hexadecimal.
pub fn value(ty: Option<Type<'_>>, bytes: &[u8]) -> String {
    let mut decoder = Decoder { text: String::new(), nodes_left: NODES_PER_BYTE * (bytes.len() + 1) };
    if ty.and_then(|ty| decoder.value(ty.skip_modifiers(), bytes, 0)).is_none() {
        decoder.text.clear();
        decoder.untyped(bytes);
    }
    decoder.text
}

pub(super) fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

struct Decoder {
    text: String,
    nodes_left: usize,
}

impl Decoder {
    fn untyped(&mut self, bytes: &[u8]) {
        if matches!(bytes.len(), 1 | 2 | 4 | 8) {
            _ = write!(self.text, "{}", number_of(bytes));
        } else {
            self.raw(bytes);
        }
    }

    fn raw(&mut self, bytes: &[u8]) {
        _ = write!(self.text, "\"{RAW_PREFIX}");
        bytes.iter().for_each(|byte| _ = write!(self.text, "{byte:02x}"));
        self.text.push('"');
    }

    fn spend(&mut self, depth: u32) -> Option<()> {
        self.nodes_left = self.nodes_left.checked_sub(1)?;
        (depth <= MAX_DEPTH).then_some(())
    }

    fn value(&mut self, ty: Type<'_>, bytes: &[u8], depth: u32) -> Option<()> {
        self.spend(depth)?;
        if ty.kind() != Kind::Datasec && ty.size()? as usize != bytes.len() {
            return None;
        } else if has_parts(ty) {
            self.text.push('{');
            self.parts(ty, bytes, depth)?;
            self.text.push('}');
        } else if let Some(array) = ty.array() {
            self.array(ty.btf().ty(array.element).skip_modifiers(), bytes, depth)?;
        } else if ty.kind() != Kind::Float && (1..=8).contains(&bytes.len()) {
            self.number(ty, number_of(bytes), 8 * bytes.len() as u32);
        } else {
            // JSON has no infinity and no NaN, and their bits as a number would be read back as that number.
            self.float(ty, bytes).unwrap_or_else(|| self.raw(bytes));
        }
        Some(())
    }

    fn float(&mut self, ty: Type<'_>, bytes: &[u8]) -> Option<()> {
        let single = || Some(f32::from_le_bytes(bytes.try_into().ok()?).into());
        let number = bytes.try_into().ok().map(f64::from_le_bytes).or_else(single)?;
        (ty.kind() == Kind::Float && number.is_finite()).then(|| _ = write!(self.text, "{number:?}"))
    }

    /// A union shows only its largest member.
    fn parts(&mut self, ty: Type<'_>, bytes: &[u8], depth: u32) -> Option<()> {
        let mut parts: Vec<_> = Part::all(ty, bytes.len()).collect();
        if ty.kind() == Kind::Union {
            parts.sort_by_key(|part| std::cmp::Reverse(part.bytes.len()));
            parts.truncate(1);
        }
        for part in parts {
            self.spend(depth)?;
            let bytes = &bytes[part.bytes];
            if part.name.is_empty() {
                self.parts(part.ty, bytes, depth + 1)?;
                continue;
            }
            let comma = if self.text.ends_with('{') { "" } else { ", " };
            _ = write!(self.text, "{comma}{}: ", quoted(part.name));
            match part.bits {
                Some(bits) => self.number(part.ty, number_of(bytes) >> bits.start, bits.len() as u32),
                None => self.value(part.ty, bytes, depth + 1)?,
            }
        }
        Some(())
    }

    fn array(&mut self, element: Type<'_>, bytes: &[u8], depth: u32) -> Option<()> {
        let len =
            bytes.iter().position(|byte| !matches!(byte, b' '..=b'~' | b'\t' | b'\n')).unwrap_or(bytes.len());
        let is_text = element.name() == "char" && bytes[len..].iter().all(|&byte| byte == 0);
        if is_text && !has_raw_prefix(bytes) {
            self.text += &quoted(&String::from_utf8_lossy(&bytes[..len]));
            return Some(());
        }
        self.text.push('[');
        for (index, bytes) in bytes.chunks(element.size()?.max(1) as usize).enumerate() {
            self.text += if index == 0 { "" } else { ", " };
            self.value(element, bytes, depth + 1)?;
        }
        self.text.push(']');
        Some(())
    }

    fn number(&mut self, ty: Type<'_>, raw: u128, bits: u32) {
        let raw = raw & mask(bits);
        let signed = (raw << (128 - bits)) as i128 >> (128 - bits);
        let name = ty.enumerators().find(|it| u128::from(it.value) & mask(bits) == raw).map(|it| it.name);
        _ = match name {
            Some(name) => write!(self.text, "{}", quoted(name)),
            None if raw <= 1 && ty.int().is_some_and(|int| int.is_bool) => write!(self.text, "{}", raw == 1),
            None if is_signed(ty) => write!(self.text, "{signed}"),
            None => write!(self.text, "{raw}"),
        };
    }
}
