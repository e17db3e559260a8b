//! Folding a trace into a number, outermost frame first, from where it parts with the thread's last one.

use super::BUFFER_FRAMES;

/// One thread's last fold. All zeroes is a valid, empty one.
pub struct Fold {
    key: u64,
    len: usize,
    /// The outermost first.
    addresses: [u64; BUFFER_FRAMES],
    /// The value after each of those.
    values: [u32; BUFFER_FRAMES],
}

impl Fold {
    /// One that remembers nothing.
    pub const EMPTY: Self =
        Self { key: 0, len: 0, addresses: [0; BUFFER_FRAMES], values: [0; BUFFER_FRAMES] };

    /// Takes zero through `step` with each of `frames`, from the last. Fails if that does, or if there are over
    /// [`BUFFER_FRAMES`]. Folds with the same `key` must have steps that give the same.
    #[inline]
    pub fn run(
        &mut self,
        key: u64,
        frames: &[u64],
        mut step: impl FnMut(u32, u64) -> Option<u32>,
    ) -> Option<u32> {
        let known = if std::mem::replace(&mut self.key, key) == key { self.len } else { 0 };
        let pairs = frames.iter().rev().zip(self.addresses.iter().take(known));
        self.len = pairs.take_while(|(frame, last)| frame == last).count();
        let mut value = self.values[..self.len].last().copied().unwrap_or(0);
        for &address in frames.iter().rev().skip(self.len) {
            value = step(value, address)?;
            (*self.addresses.get_mut(self.len)?, self.values[self.len]) = (address, value);
            self.len += 1;
        }
        Some(value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The frames as decimal digits, and those that took a step. A step fails at a zero.
    fn digits(fold: &mut Fold, key: u64, frames: &[u64]) -> (Option<u32>, Vec<u64>) {
        let mut stepped = Vec::new();
        let step = |value, digit| {
            stepped.push(digit);
            (digit != 0).then(|| 10 * value + digit as u32)
        };
        (fold.run(key, frames, step), stepped)
    }

    #[test]
    fn only_the_frames_that_are_new_take_a_step() {
        let fold = &mut { Fold::EMPTY };
        assert_eq!(digits(fold, 1, &[3, 2, 1]), (Some(123), vec![1, 2, 3]));
        assert_eq!(digits(fold, 1, &[5, 4, 2, 1]), (Some(1245), vec![4, 5]));
        assert_eq!(digits(fold, 1, &[2, 1]), (Some(12), vec![]));
        assert_eq!(digits(fold, 1, &[4, 2, 9]), (Some(924), vec![9, 2, 4]));
    }

    #[test]
    fn nothing_is_taken_from_another_key_or_from_beyond_a_failure() {
        let fold = &mut { Fold::EMPTY };
        digits(fold, 1, &[3, 2, 1]);
        assert_eq!(digits(fold, 2, &[3, 2, 1]), (Some(123), vec![1, 2, 3]));
        assert_eq!(digits(fold, 2, &[3, 0, 1]), (None, vec![0]));
        assert_eq!(digits(fold, 2, &[3, 0, 1]), (None, vec![0]));
        assert_eq!(fold.run(2, &[1; BUFFER_FRAMES + 1], |_, _| Some(1)), None);
    }
}
