//! Where kernels differ in what they deduce about numbers.

use crate::target::rules;

rules! {
    /// Named behaviours of the scalar domain.
    struct ScalarRules {
        /// The 32-bit and 64-bit ranges inform each other after every operation.
        deduces_across_widths: SINCE_6_12,
        /// A 32-bit signed range around zero is cut by an unsigned range that meets only one side of it.
        splits_wrapped_32_bit_ranges: ONLY_6_12,
        /// A 32-bit signed range on one side of zero narrows the low halves of the 64-bit ranges.
        widens_signed_32_bit_ranges: ONLY_6_12,
        /// Comparisons learn from any two ranges, and from `!=`; otherwise one side must be constant.
        compares_ranges: SINCE_6_12,
        /// `|`, `^` and `*` are followed when the source is not a constant.
        follows_variable_operands: SINCE_6_12,
        /// Bitwise results take their signed range from their unsigned one, whatever the operands' signs.
        bitwise_sign_from_result: SINCE_6_12,
        /// An unsigned sum or difference keeps its range when both ends wrap.
        keeps_wrapped_ranges: SINCE_6_18,
        /// Products of negative and large numbers are followed.
        multiplies_any_range: SINCE_6_18,
        /// Multiplication joins the two cases of each unknown bit.
        multiplies_bits_by_cases: SINCE_6_18,
        follows_negation: SINCE_6_18,
        /// `x << 32` keeps the negative bounds of the low half.
        shifts_negative_bounds: UNTIL_6_12,
    }
}
