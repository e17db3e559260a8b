//! A kernel that is no reference kernel, described by what it says of itself.

use std::ffi::OsStr;
use std::fs;
use std::path::Path;
use std::sync::Arc;

use bpfv_btf::{Btf, KernelTypes};
use bpfv_probe::{Observation, Probes};
use bpfv_testkit::{Linux, Verdict};
use bpfv_verifier::{Arch, Feature, Kernel, Release, Rulebook};

use super::{CachedGuest, Guest};
use crate::Result;
use crate::judge::Judge;

/// Any kernel that the launcher can boot.
#[derive(Clone, Debug)]
pub struct OtherKernel {
    /// The launcher's name for it.
    pub name: String,
    /// The rules that its types show.
    pub witnessed: Rulebook,
    /// What the probes found.
    pub probed: Vec<(Feature, bool)>,
    kernel: Kernel,
}

impl OtherKernel {
    pub(super) fn judge(&self) -> Judge {
        Judge { kernel: self.kernel.clone() }
    }
}

impl Guest {
    /// The same guest with another kernel, whose rules are found as `bpfv kernel capture --probe` finds them.
    /// Its answers are kept in `folder`.
    pub fn booting(self, name: &str, folder: &Path) -> Result<Guest> {
        let (name, release) = (name.to_owned(), Release::default());
        let placeholder = Judge::new(self.linux).kernel;
        let other = OtherKernel {
            name: name.clone(),
            witnessed: Rulebook::of(release),
            probed: Vec::new(),
            kernel: placeholder,
        };
        let guest = Guest { other: Some(Arc::new(other)), ..self };

        let types =
            KernelTypes::new(Btf::parse(guest.remember(folder, "btf", "cat /sys/kernel/btf/vmlinux")?)?);
        let config = String::from_utf8(guest.remember(folder, "config", "cat /boot/config-*")?)?;
        let witnessed = Rulebook::read(&types);
        let arch =
            if config.lines().any(|line| line == "CONFIG_ARM64=y") { Arch::Aarch64 } else { Arch::X86_64 };
        let kernel = Kernel::new(release, Arc::new(types), config);
        let kernel = kernel.with_target(kernel.target().with_arch(arch)).with_rulebook(witnessed.clone());

        let probes = Probes::for_kernel(&kernel);
        let prober = Guest { capabilities: bpfv_verifier::Capabilities::all(), ..guest.clone() };
        let answers = CachedGuest::open(prober, folder)?.ask(probes.programs())?;
        let observe = |answer: bpfv_testkit::Answer| {
            let observation = Observation {
                is_accepted: answer.verdict == Verdict::Accept,
                insns: answer.insns,
                states: answer.states,
            };
            (answer.verdict != Verdict::Unloaded).then_some(observation)
        };
        let probed = probes.conclude(&answers.into_iter().map(|answer| observe(answer?)).collect::<Vec<_>>());

        // What no probe settles is taken as guessed, so that a wrong guess shows as a difference.
        let target = witnessed.clone().with_probed(probed.iter().copied()).target().with_arch(arch);
        let is_older =
            |linux: &Linux| Release::from_name(linux.name()).is_some_and(|it| it <= target.release());
        let linux = Linux::ALL.into_iter().rfind(is_older).unwrap_or(Linux::V5_10);
        let other =
            OtherKernel { name, witnessed, probed, kernel: kernel.without_doubts().with_target(target) };
        Ok(Guest { linux, other: Some(Arc::new(other)), ..guest })
    }

    /// The same as `bpfv kernel import` knows it: a verdict that rests on an undecided rule is withheld.
    pub fn unprobed(self) -> Guest {
        let forget = |other: &OtherKernel| OtherKernel {
            probed: Vec::new(),
            kernel: other.kernel.with_rulebook(other.witnessed.clone()),
            ..other.clone()
        };
        Guest { other: self.other.as_deref().map(forget).map(Arc::new), ..self }
    }

    /// What a shell command prints in the guest. It is asked once.
    fn remember(&self, folder: &Path, extension: &str, command: &str) -> Result<Vec<u8>> {
        let path = folder.join(format!("{}.{extension}", self.kernel()));
        if !path.exists() {
            let printed = self.run(["sh", "-c", command].map(OsStr::new))?;
            if printed.is_empty() {
                return Err(format!("the {} guest prints nothing for `{command}`", self.kernel()).into());
            }
            fs::create_dir_all(folder)?;
            fs::write(&path, printed)?;
        }
        Ok(fs::read(path)?)
    }
}
