//! What is known of one kernel's rules, and how.
//!
//! A version number says little: vendors keep it while they backport years of changes. So the verifier's *age* is
//! read from the kernel's types, and gives each rule its first value. Witnesses and probes then correct those.

mod age;
mod fixes;
mod settings;
#[cfg(test)]
mod tests;
mod witnesses;

use bpfv_btf::KernelTypes;

pub use self::age::Age;
pub(crate) use self::fixes::Effect;
pub use self::settings::Settings;
use self::witnesses::WITNESSES;
use super::{Catalogue, Feature, Release, Target, presets};

/// How a rule of a kernel is known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Basis {
    /// It goes with the verifier's age, and stable kernels are not known to take it.
    Release,
    /// The kernel's types show it.
    Witness,
    /// The kernel's answer to a tiny program shows it.
    Probe,
    /// It may or may not have been backported. A program whose verdict depends on it gets none.
    Undecided,
}

/// The rules of one kernel.
#[derive(Clone, Debug)]
pub struct Rulebook {
    /// With the likelier value of each undecided rule.
    target: Target,
    bases: Vec<Basis>,
    age: Age,
    has_types: bool,
    settings: Settings,
}

impl Rulebook {
    /// The rules of a kernel of which only the release is known.
    pub fn of(release: Release) -> Rulebook {
        let (target, bases) = (Target::of(release), vec![Basis::Release; Feature::ALL.len()]);
        let mut rules =
            Rulebook { target, bases, age: Age::Modelled, has_types: false, settings: Settings::default() };
        let original = presets::mainline(release);
        let is_backported = |&rule: &Feature| target.has(rule) != original.has(rule);
        let may_be_fixed = |&rule: &Feature| fixes::is_open(rule, release);
        for rule in Feature::ALL.iter().copied().filter(|rule| may_be_fixed(rule) || is_backported(rule)) {
            rules.doubt(rule);
        }
        rules
    }

    /// The rules that a kernel's own types show.
    pub fn read(types: &KernelTypes) -> Rulebook {
        let types = types.vmlinux();
        let (age, whole, partial) = age::read(types);
        let mut rules = Rulebook { age, has_types: true, ..Rulebook::of(whole) };
        presets::changed_between(whole, partial).for_each(|rule| rules.doubt(rule));
        for (rule, witness) in
            WITNESSES.iter().filter(|it| age != Age::TooNew || it.1.outlasts_redesign(types))
        {
            rules.settle(*rule, witness.is_seen_in(types), Basis::Witness);
        }
        rules.target.catalogue = Catalogue::read(types).unwrap_or(rules.target.catalogue);
        rules
    }

    /// The same with what probes have found. A witness is the better evidence, and stays.
    #[must_use]
    pub fn with_probed(mut self, found: impl IntoIterator<Item = (Feature, bool)>) -> Rulebook {
        for (rule, holds) in found {
            if self.basis(rule) != Basis::Witness {
                self.settle(rule, holds, Basis::Probe);
            }
        }
        self
    }

    /// The same for the very build that its release's preset describes, which leaves nothing in doubt.
    #[must_use]
    pub fn of_reference_build(mut self) -> Rulebook {
        let preset = Target::of(self.target.release());
        for rule in self.undecided().collect::<Vec<_>>() {
            self.settle(rule, preset.has(rule), Basis::Release);
        }
        self
    }

    /// The same on a system with these settings.
    #[must_use]
    pub fn with_settings(mut self, settings: Settings) -> Rulebook {
        self.target.catalogue.withhold(&settings.locked_helpers());
        Rulebook { settings, ..self }
    }

    /// The system's settings.
    pub fn settings(&self) -> Settings {
        self.settings
    }

    fn doubt(&mut self, rule: Feature) {
        if !fixes::ASSUMED.contains(&rule) {
            self.settle(rule, fixes::cautious(rule).unwrap_or(self.target.has(rule)), Basis::Undecided);
        }
    }

    fn settle(&mut self, rule: Feature, holds: bool, basis: Basis) {
        (self.target, self.bases[rule as usize]) = (self.target.with(rule, holds), basis);
    }

    /// The rules, on x86_64 and with every capability. Those that are undecided have their likelier values.
    pub fn target(&self) -> Target {
        self.target
    }

    /// How a rule is known.
    pub fn basis(&self, rule: Feature) -> Basis {
        self.bases[rule as usize]
    }

    /// The rules that are not known.
    pub fn undecided(&self) -> impl Iterator<Item = Feature> {
        Feature::ALL.iter().copied().filter(|&rule| self.basis(rule) == Basis::Undecided)
    }

    /// Whether a kernel accepts less with this rule, if the rule is taken to move verdicts one way only.
    pub fn is_stricter_with(rule: Feature) -> Option<bool> {
        Some(Effect::of(rule))
            .filter(|&effect| effect != Effect::Either)
            .map(|effect| effect == Effect::Stricter)
    }

    /// Whether the verifier is one that bpfv models.
    pub fn age(&self) -> Age {
        self.age
    }

    /// Whether the kernel's types are known. If not, another kernel's stand in for them.
    pub fn has_types(&self) -> bool {
        self.has_types
    }

    /// Why a program that needs types gets no verdict from a release alone, and how to get one.
    pub fn lack_of_types(release: Release) -> String {
        format!(
            "bpfv has no types of Linux {release}: make a machine file with `bpfv kernel import PACKAGE -o FILE`, \
             and pass that to --kernel"
        )
    }

    /// Whether the kernel has been probed.
    pub fn is_probed(&self) -> bool {
        self.bases.contains(&Basis::Probe)
    }
}
