//! The pass over all of a module's code, which finds what any region may do to any other.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::ops::Range;

use super::arrivals::Arrivals;
use super::code::Code;
use super::elsewhere::Elsewhere;
use super::glance::Glance;
use super::graph::Graph;
use super::reading::Reading;
use super::walk::{Scope, Walker};
use crate::landings::Targets;

pub(super) struct Evidence<'a> {
    pub graph: Graph<'a>,
    pub reading: Reading,
    pub landings: Targets,
}

impl<'a> Evidence<'a> {
    /// Lists every region, and walks those that `glance` is in doubt about, or else all. Landings are noted only
    /// near `entries`.
    pub fn gather(
        code: &'a Code<'a>,
        elsewhere: &'a Elsewhere<'a>,
        mut glance: Option<Glance<'a>>,
        entries: &Range<usize>,
    ) -> Self {
        let (mut walker, mut reading) = (Walker::default(), Reading::default());
        let (mut landings, mut arrivals) = (Targets::new(entries), Arrivals::new(code.text.len()));
        let conducts = Vec::from_iter(code.regions.iter().map(|_| OnceCell::new()));
        let walk = |index: usize, scope: Scope<'_>, walker: &mut Walker, reading: &mut Reading| {
            let summary = walker.summarize(code, &code.regions[index], scope);
            reading.add((index, &code.regions[index].range), summary.pointers);
            if scope == Scope::Everything {
                _ = conducts[index].set(summary.conduct.into());
            }
        };
        for (index, region) in code.regions.iter().enumerate() {
            walker.list(code, region);
            let (exits, forks) = (walker.listing.exits(), walker.listing.forks());
            let forks = if landings.reaches(&region.range) { forks } else { &[] };
            exits.iter().chain(forks).for_each(|branch| landings.add(branch.target));
            arrivals.add(&walker.listing);
            if let Some(scope) =
                glance.as_mut().map_or(Some(Scope::Everything), |it| it.scope(index, &mut walker))
            {
                walk(index, scope, &mut walker, &mut reading);
            }
        }
        // Only now is it known which variables are given an address of code.
        let variables = glance.into_iter().flat_map(|glance| glance.variables);
        let loaders =
            variables.filter(|&(variable, _)| reading.is_stored_in(variable)).map(|(_, index)| index);
        for index in BTreeSet::from_iter(loaders) {
            walker.list(code, &code.regions[index]);
            walk(index, Scope::Pointers, &mut walker, &mut reading);
        }
        Self { graph: Graph::new((code, elsewhere), conducts, arrivals.sorted(), walker), reading, landings }
    }
}
