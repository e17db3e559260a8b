//! The patterns that choose functions: `[FILE:]GLOB[=COOKIE]`.

use std::path::Path;

use bpfv_symbols::{demangle, demangle_without_parameters};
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

pub(super) struct Pattern<'a> {
    pub text: &'a str,
    file: Option<&'a str>,
    glob: WildMatch,
    is_everything: bool,
    pub cookie: u64,
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &'a str) -> Result<Self, Error> {
        let numbered = text.rsplit_once('=').and_then(|(rest, cookie)| Some((rest, parse_number(cookie)?)));
        let (rest, cookie) = numbered.unwrap_or((text, 0));
        // A colon ends the file's name, unless it is part of a scope or follows one.
        let (file, glob) = match rest.split_once(':') {
            Some((file, glob)) if !glob.starts_with(':') && !file.contains('[') => (Some(file), glob),
            _ => (None, rest),
        };
        if glob.is_empty() {
            return Err(Error::Selection(format!("the pattern '{text}' names no function")));
        }
        Ok(Self { text, file, glob: WildMatch::new(glob), is_everything: glob == "*", cookie })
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

    /// Whether it matches a symbol as it is, demangled, or demangled without its parameters.
    pub fn matches(&self, symbol: &str) -> bool {
        self.is_everything
            || self.glob.matches(symbol)
            || symbol.starts_with('_')
                && [demangle, demangle_without_parameters].iter().any(|name| self.glob.matches(&name(symbol)))
    }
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
    fn only_a_bare_star_leaves_out_the_runtime() {
        let covers = |text| Pattern::parse(text).unwrap().covers("/lib/libc.so.6".as_ref(), false);
        assert_eq!(
            ["*", "mall*", "c:*", "/usr/lib/libc.so.6:*", "libz:*"].map(covers),
            [false, true, true, true, false]
        );
    }
}
