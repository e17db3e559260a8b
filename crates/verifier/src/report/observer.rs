//! Verifying a program again while somebody watches, so that the first time costs nothing extra.

use std::any::Any;

use crate::fault::Result;
use crate::machine::Machine;

/// Sees every path of a verification. Handles last only until the next call: keep values.
pub(crate) trait Observer: Any {
    /// The machine is about to check an instruction.
    fn step(&mut self, machine: &Machine<'_>);
    /// A path has exited or was pruned. The newest in the worklist comes next.
    fn end_path(&mut self, machine: &Machine<'_>);
}

impl Machine<'_> {
    /// Shows the machine to its observer, if it has one.
    #[inline]
    pub fn observe(&mut self, event: impl FnOnce(&mut dyn Observer, &Machine<'_>)) {
        if self.observer.is_some()
            && let Some(mut observer) = self.observer.take()
        {
            event(&mut *observer, self);
            self.observer = Some(observer);
        }
    }

    /// Runs a new machine to its verdict, and hands the observer back with that.
    pub(super) fn run_under<O: Observer>(&mut self, observer: O) -> (O, Result) {
        self.observer = Some(Box::new(observer));
        let explored = self.explore_program();
        if explored.is_err() {
            self.observe(|observer, machine| observer.end_path(machine));
        }
        let observer = self.observer.take().and_then(|it| (it as Box<dyn Any>).downcast().ok());
        (*observer.expect("the observer stays in place"), explored.and_then(|()| crate::finish::check(self)))
    }
}
