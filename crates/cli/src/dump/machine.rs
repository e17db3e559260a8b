//! Disassembles this machine's code.

use std::ops::Range;

/// Each instruction in that part of `bytes`, with its offset.
#[cfg(target_arch = "x86_64")]
pub fn disassemble(bytes: &[u8], part: Range<usize>) -> Vec<(usize, String)> {
    use iced_x86::{Decoder, DecoderOptions, FastFormatter};

    let mut formatter = FastFormatter::new();
    let options = formatter.options_mut();
    options.set_use_hex_prefix(true);
    options.set_uppercase_hex(false);
    options.set_space_after_operand_separator(true);
    let decoder = Decoder::with_ip(64, &bytes[part.clone()], part.start as u64, DecoderOptions::NONE);
    let line = |insn: iced_x86::Instruction| {
        let mut text = String::new();
        formatter.format(&insn, &mut text);
        (insn.ip() as usize, text)
    };
    decoder.into_iter().map(line).collect()
}

/// Each instruction in that part of `bytes`, with its offset.
#[cfg(target_arch = "aarch64")]
pub fn disassemble(bytes: &[u8], part: Range<usize>) -> Vec<(usize, String)> {
    use yaxpeax_arch::{Decoder, U8Reader};
    use yaxpeax_arm::armv8::a64::InstDecoder;

    let text = |word: &[u8]| match InstDecoder::default().decode(&mut U8Reader::new(word)) {
        Ok(insn) => insn.to_string(),
        Err(_) => format!(".byte {word:#04x?}"),
    };
    part.clone().step_by(4).zip(bytes[part].chunks(4).map(text)).collect()
}

/// The JIT has no back end here, so there is never any code.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub fn disassemble(_: &[u8], _: Range<usize>) -> Vec<(usize, String)> {
    Vec::new()
}
