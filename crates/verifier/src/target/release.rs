//! The kernels that are modelled, and how a table says which of them a row applies to.

use std::fmt;

/// A Linux release whose verifier is modelled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Release {
    /// Linux 6.1.
    V6_1,
    /// Linux 6.12.
    #[default]
    V6_12,
    /// Linux 6.18.
    V6_18,
}

impl Release {
    /// Every release, oldest first.
    pub const ALL: &'static [Release] = &[Release::V6_1, Release::V6_12, Release::V6_18];

    /// The major and minor version.
    pub const fn version(self) -> (u32, u32) {
        match self {
            Release::V6_1 => (6, 1),
            Release::V6_12 => (6, 12),
            Release::V6_18 => (6, 18),
        }
    }

    /// The release with this name, such as `6.12`.
    pub fn from_name(name: &str) -> Option<Release> {
        Self::ALL.iter().copied().find(|release| release.to_string() == name)
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (major, minor) = self.version();
        f.pad(&format!("{major}.{minor}"))
    }
}

/// The releases that a row of a table applies to. Backports make this a set and not a range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Releases(u8);

impl Releases {
    pub const ALL: Releases = Releases::of(Release::ALL);
    /// For what only [`Kernel::wary`](super::Kernel::wary) does.
    pub const NONE: Releases = Releases::of(&[]);
    pub const ONLY_6_1: Releases = Releases::of(&[Release::V6_1]);
    pub const ONLY_6_12: Releases = Releases::of(&[Release::V6_12]);
    pub const UNTIL_6_12: Releases = Releases::of(&[Release::V6_1, Release::V6_12]);
    pub const EXCEPT_6_12: Releases = Releases::of(&[Release::V6_1, Release::V6_18]);
    pub const SINCE_6_12: Releases = Releases::of(&[Release::V6_12, Release::V6_18]);
    pub const SINCE_6_18: Releases = Releases::of(&[Release::V6_18]);

    pub const fn of(releases: &[Release]) -> Releases {
        match releases {
            [] => Releases(0),
            [first, rest @ ..] => Releases(1 << *first as u8 | Self::of(rest).0),
        }
    }

    pub const fn contains(self, release: Release) -> bool {
        self.0 & 1 << release as u8 != 0
    }
}

/// Declares a struct of named behaviours, each with the [`Releases`] that have it.
///
/// Logic asks for a rule by name and never for a version. `of(release)` gives a release's preset.
macro_rules! rules {
    ($(#[$doc:meta])* struct $name:ident { $($(#[doc = $rule_doc:literal])* $rule:ident: $releases:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub(crate) struct $name {
            $($(#[doc = $rule_doc])* pub $rule: bool,)*
        }

        impl $name {
            pub const ALL: &[$crate::target::Rule] = &[$($crate::target::Rule {
                name: stringify!($rule),
                doc: concat!($($rule_doc),*),
                releases: $crate::target::Releases::$releases,
            }),*];

            /// These rules with `rule` switched, if it is one of them.
            pub fn switching(self, rule: Option<$crate::target::Rule>) -> Self {
                rule.map_or(self, |rule| Self { $($rule: self.$rule != (rule.name == stringify!($rule)),)* })
            }

            pub const fn of(release: $crate::target::Release) -> Self {
                Self { $($rule: $crate::target::Releases::$releases.contains(release),)* }
            }
        }
    };
}
pub(crate) use rules;
