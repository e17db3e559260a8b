//! Intel's processors from Skylake to Comet Lake do not cache a decoded jump that touches the end of a
//! block of 32 bytes. A comparison that fuses with the jump counts as part of it.

use std::arch::x86_64::__cpuid;
use std::sync::LazyLock;

const BLOCK: usize = 32;
/// The models of family 6 that have the erratum.
const MODELS: [u32; 7] = [0x4e, 0x55, 0x5e, 0x8e, 0x9e, 0xa5, 0xa6];

pub(super) fn is_present() -> bool {
    static IS_PRESENT: LazyLock<bool> = LazyLock::new(|| {
        let signature = __cpuid(1).eax;
        let (family, model) = (signature >> 8 & 0xf, signature >> 12 & 0xf0 | signature >> 4 & 0xf);
        family == 6 && MODELS.contains(&model)
    });
    *IS_PRESENT
}

/// The padding that moves a jump of `len` bytes at `offset` out of harm's way. It is never above `len`.
pub(super) fn padding(offset: usize, len: usize) -> usize {
    let room = BLOCK - offset % BLOCK;
    if len < room { 0 } else { room }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_padded_jump_ends_before_its_block_does() {
        for (offset, len) in (0..2 * BLOCK).flat_map(|offset| (1..=13).map(move |len| (offset, len))) {
            let start = offset + padding(offset, len);
            assert!(start / BLOCK == (start + len) / BLOCK && start - offset <= len, "{len} at {offset}");
        }
        assert_eq!([padding(27, 4), padding(28, 4)], [0, 4]);
    }
}
