//! Finds the classic filter that an argument names.

use std::io::{self, Read};
use std::path::Path;

use bpfv_driver::files;
use bpfv_isa::classic::{Filter, MAX_TEXT_LEN};

use crate::status::About;

/// Whether the argument is the filter itself, as it would be given to iptables or tc.
fn is_inline(argument: &Path) -> bool {
    let is_numbers = |text: &str| text.chars().all(|c| c.is_ascii_digit() || c.is_whitespace() || c == ',');
    argument.to_str().is_some_and(|text| text.contains(' ') && is_numbers(text)) && !argument.exists()
}

/// What to call the filter in a message.
pub fn name(argument: &Path) -> &Path {
    match argument.to_str() {
        Some("-") => "standard input".as_ref(),
        _ if is_inline(argument) => "the filter".as_ref(),
        _ => argument,
    }
}

/// Reads and checks the filter in a file, on standard input (`-`), or in the argument itself.
pub fn read(argument: &Path) -> anyhow::Result<Filter> {
    let bytes = if argument == Path::new("-") {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_TEXT_LEN as u64 + 1).read_to_end(&mut bytes).about(name(argument))?;
        bytes
    } else if is_inline(argument) {
        argument.as_os_str().as_encoded_bytes().to_vec()
    } else {
        files::read(argument, MAX_TEXT_LEN)?
    };
    Filter::read(&bytes).about(name(argument))
}
