//! Keeps text that came from an input from acting on a terminal or a CI log.

use std::borrow::Cow;

/// `text` on one line, with control characters and what CI runners take for commands escaped.
pub fn printable(text: &str) -> Cow<'_, str> {
    // GitHub's runner obeys a line that starts with `::`, and `##[` anywhere.
    let is_command = text.trim_start().starts_with("::");
    if !is_command && !text.contains("##[") && !text.contains(is_active) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            '\t' => escaped.push(' '),
            c if is_active(c) => escaped.extend(c.escape_default()),
            c => escaped.push(c),
        }
    }
    let escaped = if is_command { escaped.replacen("::", "\\::", 1) } else { escaped };
    escaped.replace("##[", "##\\[").into()
}

/// [`printable`] for each line of `text`, keeping the line breaks.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

/// Control characters, line separators and the marks that reorder text.
fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A count with commas between its thousands.
pub fn thousands(count: u64) -> String {
    match count {
        0..1000 => count.to_string(),
        _ => format!("{},{:03}", thousands(count / 1000), count % 1000),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_active_text_is_escaped() {
        assert_eq!(printable("core::mem::swap é"), "core::mem::swap é");
        assert_eq!(printable("a\x1b[2J\r\n\u{202e}\u{9b}"), r"a\u{1b}[2J\r\n\u{202e}\u{9b}");
        assert_eq!(printable(" ::error::x ##[group]"), r" \::error::x ##\[group]");
        assert_eq!(printable_lines("a\n::b"), "a\n\\::b");
    }

    #[test]
    fn thousands_are_padded() {
        assert_eq!([999, 1_000, 1_002_030].map(thousands), ["999", "1,000", "1,002,030"]);
    }
}
