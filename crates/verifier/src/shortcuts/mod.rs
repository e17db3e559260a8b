//! The caches and skips that make a search fast. None of them changes what it finds.
//!
//! No rule knows of these. Each is justified by something that holds whatever the rules check:
//!
//! | Shortcut | Holds because |
//! |---|---|
//! | [`Repeat`] | The view's [`Record`] shows that the rule looked at no more than its operands |
//! | [`Evaluator`] | An [`Operation`](crate::eval::Operation) can see nothing but its operands |
//! | [`Footprint`] | It is derived from the very table that backtracking follows |
//! | [`Hint`] | It is a part of a comparison that has to pass in full |
//!
//! [`Mode::Plain`](crate::Mode::Plain) takes none, and [`Mode::Audit`](crate::Mode::Audit) checks each.

mod audit;
mod footprint;
mod hint;
mod record;
mod repeat;
mod results;

pub(crate) use audit::Audit;
pub(crate) use footprint::Footprint;
pub(crate) use hint::Hint;
pub(crate) use record::{Record, Uses};
pub(crate) use repeat::{Repeat, Shape};
pub(crate) use results::Evaluator;
