//! The forms that give each instruction as four numbers.

use super::{Program, number, quoted};
use crate::classic::{Error, ErrorKind, SockFilter};

/// `tcpdump -ddd`, and the same with commas for line ends. The leading count may be left out.
pub(super) fn read_decimal(text: &str, program: &mut Program) -> Result<(), Error> {
    let mut announced = None;
    for (line, content) in (1..).zip(text.lines()) {
        let content = content.trim().trim_matches(['"', '\'']);
        for item in content.split(',').filter(|item| !item.trim().is_empty()) {
            let fields: Vec<&str> = item.split_whitespace().take(5).collect();
            match fields[..] {
                [count] if announced.is_none() && program.insns.is_empty() => {
                    let count = number(count).map_err(|cause| ErrorKind::Syntax(cause).on_line(line))?;
                    announced = Some((line, count));
                }
                _ => program.push(line, instruction(item, &fields, number))?,
            }
        }
    }
    match announced {
        Some((line, count)) if count as usize != program.insns.len() => {
            let cause = format!("the count says {count} instructions, but {} follow", program.insns.len());
            Err(ErrorKind::Syntax(cause).on_line(line))
        }
        _ => Ok(()),
    }
}

/// `tcpdump -dd`, bare or inside the declaration of a C array.
pub(super) fn read_c_array(text: &str, program: &mut Program) -> Result<(), Error> {
    let mut cursor = Cursor { rest: text, line: 1 };
    let first_close = text.find('}').unwrap_or(text.len());
    let declared = text[..first_close].matches('{').count() > 1;
    if declared {
        cursor.until('{');
    }
    loop {
        cursor.skip(|c| c.is_whitespace() || c == ',');
        let line = cursor.line;
        if !cursor.rest.starts_with('{') {
            break;
        }
        let Some(item) = cursor.until('}') else {
            return Err(cursor.unexpected("an instruction that ends with `}`"));
        };
        let fields: Vec<&str> =
            item[1..].trim_end().trim_end_matches(',').split(',').map(str::trim).take(5).collect();
        program.push(line, instruction(&item[1..], &fields, c_number))?;
    }
    if declared {
        if !cursor.rest.starts_with('}') {
            return Err(cursor.unexpected("`{ code, jt, jf, k }` or the array's closing `}`"));
        }
        cursor.until('}');
        cursor.skip(|c| c.is_whitespace() || c == ';');
    }
    if cursor.rest.is_empty() { Ok(()) } else { Err(cursor.unexpected("`{ code, jt, jf, k }`")) }
}

struct Cursor<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, len: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(len);
        self.line += taken.matches('\n').count();
        self.rest = rest;
        taken
    }

    fn skip(&mut self, skipped: fn(char) -> bool) {
        self.take(self.rest.len() - self.rest.trim_start_matches(skipped).len());
    }

    /// Moves past the next `end`, and returns what precedes it.
    fn until(&mut self, end: char) -> Option<&'a str> {
        let taken = self.take(self.rest.find(end)?);
        self.take(end.len_utf8());
        Some(taken)
    }

    fn unexpected(&self, expected: &str) -> Error {
        let found = self.rest.lines().next().map_or("the end".into(), quoted);
        ErrorKind::Syntax(format!("expected {expected}, found {found}")).on_line(self.line)
    }
}

/// A C literal: a leading zero means octal, and a `u` may follow.
fn c_number(word: &str) -> Result<u32, String> {
    let word = word.trim_end_matches(['u', 'l']);
    if word.starts_with('0') && !word.starts_with("0x") {
        return u32::from_str_radix(word, 8).map_err(|_| format!("{} is not an octal number", quoted(word)));
    }
    number(word)
}

fn instruction(
    item: &str,
    fields: &[&str],
    number: fn(&str) -> Result<u32, String>,
) -> Result<SockFilter, String> {
    fn narrow<T: TryFrom<u32>>(name: &str, value: u32) -> Result<T, String> {
        T::try_from(value).map_err(|_| format!("{name} is out of range: {value}"))
    }
    let &[code, jt, jf, k] = fields else {
        return Err(format!("expected four numbers (code, jt, jf and k), found {}", quoted(item)));
    };
    Ok(SockFilter {
        code: narrow("the opcode", number(code)?)?,
        jt: narrow("jt", number(jt)?)?,
        jf: narrow("jf", number(jf)?)?,
        k: number(k)?,
    })
}
