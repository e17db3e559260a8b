//! The patterns that choose functions: `[FILE:]GLOB[+OFFSET][=COOKIE]`, and probes: `[FILE:]PROVIDER:NAME[=COOKIE]`.

use std::path::Path;

use bpfv_symbols::{demangle, demangle_without_parameters, surviving_word};
use serde::{Deserialize, Serialize};
use wildmatch::WildMatch;

use crate::Error;

/// The C and C++ runtimes, which a bare `*` leaves out.
const RUNTIME_LIBRARIES: [&str; 13] = [
    "libc.so",
    "libm.so",
    "libpthread.so",
    "libdl.so",
    "librt.so",
    "libgcc_s.so",
    "libstdc++.so",
    "libc++.so",
    "libc++abi.so",
    "libunwind.so",
    "libasan.so",
    "libubsan.so",
    "libtsan.so",
];

/// A pattern, and what it is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Sought {
    Functions(String),
    /// Instructions at an offset in functions, or at an address.
    Instructions(String),
    Probes(String),
}

impl Sought {
    /// A pattern that is not for probes.
    pub fn code(text: &str) -> Result<Self, Error> {
        let pattern = Pattern::parse(text)?;
        let is_inside = pattern.offset > 0 || pattern.address.is_some();
        Ok(if is_inside { Self::Instructions(text.into()) } else { Self::Functions(text.into()) })
    }

    /// A pattern for something that needs a function's entry.
    pub fn functions(text: &str) -> Result<Self, Error> {
        match Self::code(text)? {
            Self::Instructions(_) => Err(Error::Selection(format!(
                "'{text}' is inside a function, where only a uprobe program can go"
            ))),
            functions => Ok(functions),
        }
    }

    pub fn probes(text: &str) -> Result<Self, Error> {
        Pattern::parse_probe(text).map(|_| Self::Probes(text.into()))
    }

    pub fn text(&self) -> &str {
        let (Self::Functions(text) | Self::Instructions(text) | Self::Probes(text)) = self;
        text
    }
}

pub(super) struct Pattern<'a> {
    pub text: &'a str,
    file: Option<&'a str>,
    glob: WildMatch,
    /// What every symbol that matches has in it.
    words: Vec<&'a str>,
    is_everything: bool,
    pub offset: u64,
    /// An address in the file, in place of a glob.
    pub address: Option<u64>,
    pub cookie: u64,
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let (rest, cookie) = split_number(text, '=');
        let (rest, offset) = split_number(rest, '+');
        // A colon ends the file's name, unless it is part of a scope or follows one.
        let (file, glob) = match rest.split_once(':') {
            Some((file, glob)) if !glob.starts_with(':') && !file.contains('[') => (Some(file), glob),
            _ => (None, rest),
        };
        if glob.is_empty() {
            return Err(Error::Selection(format!("the pattern '{text}' names no function")));
        }
        let address =
            parse_number(glob).filter(|_| file.is_some()).map(|address| address.wrapping_add(offset));
        Ok(Self {
            text,
            file,
            glob: WildMatch::new(glob),
            words: glob.split([':', '*']).filter_map(surviving_word).collect(),
            is_everything: glob == "*",
            offset,
            address,
            cookie,
        })
    }

    /// Its glob is for `PROVIDER:NAME`.
    pub fn parse_probe(text: &'a str) -> Result<Self, Error> {
        let (rest, cookie) = split_number(text, '=');
        let (file, glob) = match rest.split(':').collect::<Vec<_>>()[..] {
            [_, _] => (None, rest),
            [file, _, _] => (Some(file), &rest[file.len() + 1..]),
            _ => {
                return Err(Error::Selection(format!(
                    "a probe is [FILE:]PROVIDER:NAME, and '{text}' is not"
                )));
            }
        };
        Ok(Self {
            text,
            file,
            glob: WildMatch::new(glob),
            words: Vec::new(),
            is_everything: false,
            offset: 0,
            address: None,
            cookie,
        })
    }

    /// Whether the pattern looks in the file at `path`.
    pub fn covers(&self, path: &Path, is_executable: bool) -> bool {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        match self.file {
            None => !self.is_everything || !RUNTIME_LIBRARIES.iter().any(|library| name.starts_with(library)),
            Some("/proc/self/exe") => is_executable,
            Some(file) => {
                // As for aya and the linker, `c` and `libc` both mean `libc.so.6`.
                let file = file.rsplit('/').next().unwrap_or(file);
                let spellings = [file.to_owned(), format!("{file}.so*"), format!("lib{file}.so*")];
                spellings.iter().any(|spelling| WildMatch::new(spelling).matches(&name))
            }
        }
    }

    /// The longest word that every symbol that matches has in it.
    pub fn word(&self) -> Option<&'a str> {
        self.words.iter().copied().max_by_key(|word| word.len())
    }

    /// Whether it matches a symbol as it is, demangled, or demangled without its parameters.
    pub fn matches(&self, symbol: &str) -> bool {
        self.is_everything
            || self.glob.matches(symbol)
            || symbol.starts_with('_')
                && self.words.iter().all(|word| symbol.contains(word))
                && [demangle, demangle_without_parameters].iter().any(|name| self.glob.matches(&name(symbol)))
    }
}

/// Takes a number, and the sign before it, off the end of `text`.
fn split_number(text: &str, sign: char) -> (&str, u64) {
    text.rsplit_once(sign).and_then(|(rest, number)| Some((rest, parse_number(number)?))).unwrap_or((text, 0))
}

fn parse_number(text: &str) -> Option<u64> {
    text.strip_prefix("0x").map_or_else(|| text.parse(), |digits| u64::from_str_radix(digits, 16)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_and_a_cookie_are_told_from_scopes_and_operators() {
        let parts = |text| Pattern::parse(text).map(|it| (it.file, it.glob.to_string(), it.cookie)).unwrap();
        assert_eq!(parts("libz.so*:inflate*=0x10"), (Some("libz.so*"), "inflate*".into(), 16));
        assert_eq!(parts("geo::Point::operator="), (None, "geo::Point::operator=".into(), 0));
        assert_eq!(parts("app:geo::*"), (Some("app"), "geo::*".into(), 0));
        assert!(Pattern::parse("libc:").is_err());
    }

    #[test]
    fn an_offset_is_told_from_an_operator() {
        let place = |text| Pattern::parse(text).map(|it| (it.offset, it.address)).unwrap();
        assert_eq!(
            ["libc:free+0x1c=3", "app:0x4010", "Point::operator+"].map(place),
            [(28, None), (0, Some(0x4010)), (0, None)]
        );
    }

    #[test]
    fn only_a_bare_star_leaves_out_the_runtime() {
        let covers = |text| Pattern::parse(text).unwrap().covers("/lib/libc.so.6".as_ref(), false);
        assert_eq!(
            ["*", "mall*", "c:*", "/usr/lib/libc.so.6:*", "libz:*"].map(covers),
            [false, true, true, true, false]
        );
    }
}
