//! A kernel as data: its helpers, kfuncs, contexts, maps, limits and named rules.

pub(crate) mod limits;
mod path_rules;
mod refs;
mod release;

pub(crate) use path_rules::PathRules;
pub(crate) use refs::{MapRef, Source, TypeRef};
pub use release::Release;
pub(crate) use release::{Releases, rules};
