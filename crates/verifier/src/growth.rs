//! How the lists that a search keeps adding to grow.

/// Up to this size a list grows eightfold. The allocator moves larger ones without copying.
const COPIED_BYTES: usize = 4 << 20;

/// Makes room for one more item. Doubling copies as much as is ever written, and untouched room is free.
#[inline(always)]
pub(crate) fn make_room<T>(list: &mut Vec<T>) {
    if list.len() == list.capacity() {
        grow(list);
    }
}

#[cold]
#[inline(never)]
fn grow<T>(list: &mut Vec<T>) {
    let factor = if size_of_val(list.as_slice()) < COPIED_BYTES { 7 } else { 1 };
    list.reserve_exact((list.len() * factor).max(16));
}
