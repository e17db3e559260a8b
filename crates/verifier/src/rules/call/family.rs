//! Objects that derive from one another, such as a file, its dynptr and that one's slices, and end together.

use smallvec::{SmallVec, smallvec};

use crate::fault::{ResourceFault, Result};
use crate::rules::{Rules, Side, View};
use crate::state::{Class, Id, ResourceKind, Value};

impl<V: View> Rules<'_, V> {
    /// Acquires a reference that must be released before `parent` is.
    pub(super) fn acquire_child(&mut self, parent: Id) -> Id {
        let id = self.acquire_reference();
        if let Some(acquired) = self.view.resources_mut().held.last_mut() {
            acquired.parent = parent;
        }
        id
    }

    /// Ends the object that `root` names, and all that derive from it. It need not be a reference.
    #[inline(never)]
    #[doc(alias = "release_reference")]
    pub(super) fn release_family(&mut self, root: Id) -> Result {
        self.forget_reference(root);
        let stale = self.stale_pointer();
        let mut pending: SmallVec<[Id; 4]> = smallvec![root];
        while let Some(id) = pending.pop() {
            if !id.is_some() {
                continue;
            }
            let held = &self.view.resources().held;
            if let Some(child) =
                held.iter().find(|held| held.kind == ResourceKind::Reference && held.parent == id)
            {
                return Err(
                    ResourceFault::OutlivesParent { id: child.id, acquired_at: child.acquired_at }.into()
                );
            }
            let mut ends = |value: &Value| {
                if value.ref_id == id && !pending.contains(&value.id) {
                    pending.push(value.id);
                }
                value.id == id || value.ref_id == id
            };
            self.view
                .contents(Side::Here)
                .rewrite(Class::WITH_ID, |pool, old| ends(&pool[old]).then_some(stale));
            self.end_dynptrs(ends);
        }
        Ok(())
    }
}
