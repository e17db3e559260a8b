//! How the lists of a search grow, and how it looks things up in them.

/// Enough for a small program, and cheap to move.
const FIRST_BYTES: usize = 4 << 10;
/// Enough for nearly all others. Room that is never touched costs nothing.
const SECOND_BYTES: usize = 4 << 20;

/// Makes room for one more item. Doubling from the start would copy as much as is ever written.
#[inline(always)]
pub(crate) fn make_room<T>(list: &mut Vec<T>) {
    // A loop tells the compiler that a push after it has room.
    while list.len() == list.capacity() {
        grow(list);
    }
}

#[cold]
#[inline(never)]
fn grow<T>(list: &mut Vec<T>) {
    let bytes = if list.is_empty() { FIRST_BYTES } else { SECOND_BYTES };
    list.reserve_exact((bytes / size_of::<T>()).max(list.len()));
}

/// Indexing by the search's own ids. Its failure takes no arguments, so the length needs no register.
pub(crate) trait Lookup<T> {
    fn item(&self, index: usize) -> &T;
    fn item_mut(&mut self, index: usize) -> &mut T;
}

impl<T> Lookup<T> for [T] {
    #[inline(always)]
    fn item(&self, index: usize) -> &T {
        self.get(index).unwrap_or_else(|| unknown_id())
    }

    #[inline(always)]
    fn item_mut(&mut self, index: usize) -> &mut T {
        self.get_mut(index).unwrap_or_else(|| unknown_id())
    }
}

#[cold]
#[inline(never)]
fn unknown_id() -> ! {
    panic!("an id names nothing")
}

/// Keeps a branch a branch, where the compiler would work out both sides and choose.
#[cold]
pub(crate) fn seldom() {}
