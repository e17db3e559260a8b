//! One kernel to verify against: a release's rules, with one build's types and configuration.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;
use std::num::NonZeroU16;
use std::sync::{Arc, OnceLock};

use bpfv_btf::{Btf, KernelTypes, Kind};

use super::known::{Known, KnownTypes};
use super::types::writes::WritableSpans;
use super::{CallRules, PathRules, ProgramRules, Release, TypeRef};

/// A build option that changes what the verifier allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Feature {
    ErrorInjection,
    InfraredPrograms,
    LsmPrograms,
    NetfilterPrograms,
    KprobeOverride,
    RealTime,
}

/// Each feature's line in a configuration, and whether it is taken to be on when there is none.
const FEATURES: [(&str, bool); 6] = [
    ("CONFIG_FUNCTION_ERROR_INJECTION=y", false),
    ("CONFIG_BPF_LIRC_MODE2=y", false),
    ("CONFIG_BPF_LSM=y", true),
    ("CONFIG_NETFILTER_BPF_LINK=y", true),
    ("CONFIG_BPF_KPROBE_OVERRIDE=y", false),
    ("CONFIG_PREEMPT_RT=y", false),
];

/// A kernel to verify against. Making one costs nothing, and threads can share it.
pub struct Kernel {
    release: Release,
    rules: ProgramRules,
    call_rules: CallRules,
    path_rules: PathRules,
    switched: Option<super::Rule>,
    cpus: NonZeroU16,
    types: Arc<KernelTypes>,
    config: Cow<'static, str>,
    features: [OnceLock<bool>; FEATURES.len()],
    missing_symbols: &'static str,
    known: KnownTypes,
    writable: WritableSpans,
}

impl Kernel {
    /// A kernel with the rules of `release`. `config` is the text of its `.config`; if that is
    /// empty, the options are those of a Debian build.
    pub fn new(release: Release, types: Arc<KernelTypes>, config: impl Into<Cow<'static, str>>) -> Kernel {
        Kernel {
            release,
            rules: ProgramRules::of(release),
            call_rules: CallRules::of(release),
            path_rules: PathRules::of(release),
            switched: None,
            cpus: NonZeroU16::MIN,
            types,
            config: config.into(),
            features: Default::default(),
            missing_symbols: "",
            known: KnownTypes::default(),
            writable: WritableSpans::default(),
        }
    }

    /// The same kernel on a machine that can have this many CPUs, which bounds the result of
    /// `bpf_get_smp_processor_id`. A new kernel has one, as the reference machines do.
    #[must_use]
    pub fn with_cpus(self, cpus: NonZeroU16) -> Kernel {
        Kernel { cpus, ..self }
    }

    /// A kernel that never existed: this one with one rule switched. It shows what that rule decides.
    pub(super) fn switching(&self, rule: super::Rule) -> Kernel {
        let switched = Some(rule);
        Kernel {
            rules: self.rules.switching(switched),
            call_rules: self.call_rules.switching(switched),
            path_rules: self.path_rules.switching(switched),
            switched,
            ..self.copy()
        }
    }

    /// Another that never existed: this one without the known holes in its search. It prunes as 6.18 does,
    /// whose marks are complete when a loop is left, and takes the best of each release for the rest.
    pub(crate) fn wary(&self) -> Kernel {
        let rules = ProgramRules {
            analyses_flow: true,
            callbacks_have_components: true,
            packet_loads_return: true,
            lsm_results_have_ranges: false,
            ..self.rules
        };
        let path_rules = PathRules {
            static_liveness: true,
            converges_by_component: true,
            callbacks_are_loops: true,
            callback_exit_drops_arguments: true,
            compares_iterator_identity: true,
            tracks_true_peak: true,
            packet_load_may_return: true,
            tail_call_may_return: true,
            early_returns_keep_slots: true,
            ..self.path_rules
        };
        Kernel { rules, path_rules, ..self.copy() }
    }

    /// The same build, with its release's own rules.
    fn copy(&self) -> Kernel {
        let kernel = Kernel::new(self.release, self.types.clone(), self.config.clone());
        Kernel { cpus: self.cpus, missing_symbols: self.missing_symbols, ..kernel }
    }

    pub(crate) fn switched(&self) -> Option<super::Rule> {
        self.switched
    }

    /// The same kernel without addresses for some of the functions in its BTF, as happens when the
    /// compiler renames them. `names` has one on each line, in byte order. No program can use them.
    #[must_use]
    pub fn without_symbols(self, names: &'static str) -> Kernel {
        Kernel { missing_symbols: names, ..self }
    }

    /// Whether a function of its BTF has an address.
    pub(crate) fn has_symbol(&self, name: &str) -> bool {
        !has_line(self.missing_symbols.as_bytes(), name.as_bytes())
    }

    /// How many CPUs its machine can have.
    #[inline]
    pub fn cpus(&self) -> NonZeroU16 {
        self.cpus
    }

    /// The release whose rules apply.
    #[inline]
    pub fn release(&self) -> Release {
        self.release
    }

    /// Its types, and those of its modules.
    #[inline]
    pub fn types(&self) -> &Arc<KernelTypes> {
        &self.types
    }

    #[inline]
    pub(crate) fn program_rules(&self) -> &ProgramRules {
        &self.rules
    }

    #[inline]
    pub(crate) fn call_rules(&self) -> &CallRules {
        &self.call_rules
    }

    #[inline]
    pub(crate) fn path_rules(&self) -> &PathRules {
        &self.path_rules
    }

    #[inline]
    pub(crate) fn vmlinux(&self) -> &Btf {
        self.types.vmlinux()
    }

    /// Whether it was built with a feature.
    pub(crate) fn has(&self, feature: Feature) -> bool {
        let (line, default) = FEATURES[feature as usize];
        *self.features[feature as usize].get_or_init(|| match self.config.is_empty() {
            true => default,
            false => self.config.lines().any(|own| own.trim_start_matches('\u{feff}').trim() == line),
        })
    }

    /// A struct that the verifier itself has to recognise, if this build has it.
    #[inline]
    pub(crate) fn known(&self, name: Known) -> Option<TypeRef> {
        self.known.get(name, |name| self.find_struct(name))
    }

    pub(crate) fn find_struct(&self, name: &str) -> Option<TypeRef> {
        self.types.find(name, Kind::Struct).filter(|_| !name.is_empty()).map(TypeRef::from)
    }

    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.types.find(name, Kind::Func).is_some()
    }

    pub(super) fn writable_spans(&self) -> &WritableSpans {
        &self.writable
    }
}

/// Searches sorted lines by bisection.
fn has_line(mut text: &[u8], wanted: &[u8]) -> bool {
    let is_break = |&byte: &u8| byte == b'\n';
    while !text.is_empty() {
        let start = text[..text.len() / 2].iter().rposition(is_break).map_or(0, |at| at + 1);
        let end = text[start..].iter().position(is_break).map_or(text.len(), |len| start + len);
        text = match wanted.cmp(text[start..end].trim_ascii_end()) {
            Ordering::Equal => return true,
            Ordering::Less => &text[..start],
            Ordering::Greater => text.get(end + 1..).unwrap_or_default(),
        };
    }
    false
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Kernel").field("release", &self.release).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::has_line;

    #[test]
    fn only_whole_lines_are_found() {
        for text in ["a\nab\nb\nlong_name\n", "a\r\nab\r\nb\r\nlong_name"] {
            let has = |name: &str| has_line(text.as_bytes(), name.as_bytes());
            assert_eq!(["a", "ab", "b", "long_name"].map(has), [true; 4]);
            assert_eq!(["", "aa", "long", "z"].map(has), [false; 4]);
        }
    }
}
