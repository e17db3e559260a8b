//! How the lists that a search keeps adding to grow.

/// Enough for a small program, and cheap to move.
const FIRST_BYTES: usize = 4 << 10;
/// Enough for nearly all others. Room that is never touched costs nothing.
const SECOND_BYTES: usize = 4 << 20;

/// Makes room for one more item. Doubling from the start would copy as much as is ever written.
#[inline(always)]
pub(crate) fn make_room<T>(list: &mut Vec<T>) {
    if list.len() == list.capacity() {
        grow(list);
    }
}

#[cold]
#[inline(never)]
fn grow<T>(list: &mut Vec<T>) {
    let bytes = if list.is_empty() { FIRST_BYTES } else { SECOND_BYTES };
    list.reserve_exact((bytes / size_of::<T>()).max(list.len()));
}
