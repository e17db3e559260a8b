//! A kernel as data: its helpers, kfuncs, contexts, maps, limits and named rules.

#[cfg(test)]
pub(crate) mod agreement;
pub(crate) mod attach;
mod call_rules;
pub(crate) mod context;
pub(crate) mod helpers;
mod kernel;
pub(crate) mod kfuncs;
mod known;
pub(crate) mod limits;
pub(crate) mod maps;
mod path_rules;
mod program_rules;
mod refs;
mod release;
mod rule;
pub(crate) mod types;

pub(crate) use call_rules::CallRules;
pub(crate) use kernel::Feature;
pub use kernel::Kernel;
pub(crate) use known::Known;
pub(crate) use path_rules::PathRules;
pub(crate) use program_rules::ProgramRules;
pub(crate) use refs::{MapRef, Source, TypeRef};
pub use release::Release;
pub(crate) use release::{Releases, rules};
pub use rule::Rule;
