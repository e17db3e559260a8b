//! The architectures whose system calls are known by name.

use bpfv_isa::classic::{Filter, seccomp};

/// The values of `--arch`.
#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Arch {
    #[value(name = "x86_64", alias = "amd64")]
    X86_64,
    #[value(alias = "arm64")]
    Aarch64,
    #[value(alias = "i386")]
    X86,
    Arm,
    Riscv64,
}

impl Arch {
    /// This machine's if the filter tests for it or for none that is known, and otherwise the first that it tests for.
    pub fn expected_by(filter: &Filter) -> Self {
        let all = <Self as clap::ValueEnum>::value_variants();
        let host =
            all.iter().copied().find(|arch| arch.name() == std::env::consts::ARCH).unwrap_or(Self::X86_64);
        let by_audit = |audit| all.iter().copied().find(|arch| arch.audit() == audit);
        let tested: Vec<Self> =
            seccomp::tested_architectures(filter).into_iter().filter_map(by_audit).collect();
        tested.first().copied().filter(|_| !tested.contains(&host)).unwrap_or(host)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
            Self::X86 => "x86",
            Self::Arm => "arm",
            Self::Riscv64 => "riscv64",
        }
    }

    /// Its `AUDIT_ARCH_*` value: the ELF machine, and flags for 64 bits and for little-endian.
    pub fn audit(self) -> u32 {
        const WIDE: u32 = 0x8000_0000;
        const LITTLE_ENDIAN: u32 = 0x4000_0000;
        LITTLE_ENDIAN
            | match self {
                Self::X86_64 => WIDE | 62,
                Self::Aarch64 => WIDE | 183,
                Self::X86 => 3,
                Self::Arm => 40,
                Self::Riscv64 => WIDE | 243,
            }
    }

    /// Its system calls, in the order of their numbers.
    pub fn syscalls(self) -> Vec<(u32, &'static str)> {
        macro_rules! table {
            ($arch:ident) => {
                syscalls::$arch::Sysno::iter()
                    .map(|call| (call.id() as u32, call.name().trim_start_matches("r#")))
                    .collect()
            };
        }
        match self {
            Self::X86_64 => table!(x86_64),
            Self::Aarch64 => table!(aarch64),
            Self::X86 => table!(x86),
            Self::Arm => table!(arm),
            Self::Riscv64 => table!(riscv64),
        }
    }
}
