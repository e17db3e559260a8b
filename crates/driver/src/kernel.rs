//! A kernel to load and verify against: built in, described by files, or the one that is running.

use std::borrow::Cow;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs};

use bpfv_abi::{KernelConfig, KernelVersion};
use bpfv_btf::{Btf, KernelTypes, Kind};
use bpfv_loader::Environment;
use bpfv_verifier::Release;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSection};

use crate::files::{self, FileError};

/// Room for most vmlinux files with their debug information.
const BTF_FILE_LIMIT: usize = 500 << 20;
const HOST_BTF: &str = "/sys/kernel/btf";
const HOST_CPUS: &str = "/sys/devices/system/cpu/possible";
const HOST_RELEASE: &str = "/proc/sys/kernel/osrelease";

/// What replaces parts of a built-in kernel.
#[derive(Clone, Debug, Default)]
pub struct KernelFiles {
    /// vmlinux's BTF and then its modules', each raw or in an ELF file.
    pub btf: Vec<PathBuf>,
    /// The configuration, plain or gzipped.
    pub config: Option<PathBuf>,
    /// How many CPUs it may have, which bounds their numbers. The reference kernels have one.
    pub cpus: Option<NonZeroU16>,
}

/// A release's rules, with one build's types and configuration. Clones share everything.
#[derive(Clone)]
pub struct Kernel {
    name: String,
    rules: Arc<bpfv_verifier::Kernel>,
    environment: Environment,
    unlinked: &'static str,
    built_in: bool,
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({}, with the rules of {})", self.name, self.release())
    }
}

/// The reference build of a release: its types, its configuration and its functions with no address.
fn reference(release: Release) -> (KernelTypes, &'static str, &'static str) {
    match release {
        Release::V6_1 => (bpfv_linux_6_1::types(), bpfv_linux_6_1::CONFIG, ""),
        Release::V6_12 => (bpfv_linux_6_12::types(), bpfv_linux_6_12::CONFIG, ""),
        _ => (bpfv_linux_6_18::types(), bpfv_linux_6_18::CONFIG, bpfv_linux_6_18::UNLINKED),
    }
}

/// Each release's rules stand in from the version in which the verifier grew more like it than like
/// the one before. A struct that came at about that time marks it in the types.
const NEAREST: [(Release, (u8, u8), &str); 2] =
    [(Release::V6_18, (6, 16), "bpf_scc_info"), (Release::V6_12, (6, 4), "bpf_iter_num")];

fn nearest(version: Option<KernelVersion>, types: Option<&KernelTypes>) -> Release {
    let reaches = |&(_, since, marker): &(Release, (u8, u8), &str)| match (version, types) {
        (Some(version), _) => (version.major, version.minor) >= since,
        (None, types) => types.is_some_and(|types| types.find(marker, Kind::Struct).is_some()),
    };
    match (version, types) {
        (None, None) => Release::default(),
        _ => NEAREST.into_iter().find(reaches).map_or(Release::V6_1, |(release, ..)| release),
    }
}

/// What is known about a build. The reference build supplies the rest.
#[derive(Default)]
struct Build {
    types: Option<KernelTypes>,
    config: Option<String>,
    version: Option<KernelVersion>,
    cpus: Option<NonZeroU16>,
}

impl Build {
    fn read(files: &KernelFiles) -> Result<Build, FileError> {
        let config = files.config.as_deref().map(read_config).transpose()?;
        let version = config.as_ref().and_then(|config| KernelConfig::new(config.clone()).version());
        Ok(Build { types: read_types(&files.btf)?, config, version, cpus: files.cpus })
    }

    fn into_kernel(self, name: String, release: Release) -> Kernel {
        let built_in = self.types.is_none() && self.config.is_none();
        let (reference_types, reference_config, unlinked) = reference(release);
        let unlinked = if self.types.is_none() { unlinked } else { "" };
        let types = Arc::new(self.types.unwrap_or(reference_types));
        let text = self.config.map_or(Cow::from(reference_config), Cow::from);
        let config = KernelConfig::new(text.clone());
        let (major, minor) = release.version();
        let unstated = KernelVersion { major: major as u8, minor: minor as u8, patch: 0 };
        let version = self.version.or(config.version()).unwrap_or(unstated);
        let rules = bpfv_verifier::Kernel::new(release, types.clone(), text)
            .without_symbols(unlinked)
            .with_cpus(self.cpus.unwrap_or(NonZeroU16::MIN));
        Kernel {
            name,
            rules: Arc::new(rules),
            environment: Environment { types, config, version },
            unlinked,
            built_in,
        }
    }
}

impl Kernel {
    /// A reference kernel. This reads nothing.
    pub fn built_in(release: Release) -> Kernel {
        Build::default().into_kernel(release.to_string(), release)
    }

    /// A kernel with the rules of `release`, or else the nearest. What `files` leave out is built in.
    pub fn from_files(release: Option<Release>, files: &KernelFiles) -> Result<Kernel, FileError> {
        let build = Build::read(files)?;
        let is_custom = release.is_none() && (build.types.is_some() || build.config.is_some());
        let release = release.unwrap_or_else(|| nearest(build.version, build.types.as_ref()));
        Ok(build.into_kernel(if is_custom { "custom".into() } else { release.to_string() }, release))
    }

    /// The running kernel, with the nearest rules. `files` replace what it publishes.
    pub fn host(files: &KernelFiles) -> Result<Kernel, FileError> {
        let release = files::read_text(HOST_RELEASE.as_ref())?;
        let configs = [format!("/boot/config-{}", release.trim()).into(), PathBuf::from("/proc/config.gz")];
        let published = KernelFiles {
            btf: if files.btf.is_empty() { host_btf_files() } else { files.btf.clone() },
            config: files
                .config
                .clone()
                .or_else(|| configs.into_iter().find(|path| fs::File::open(path).is_ok())),
            cpus: files.cpus.or_else(host_cpus),
        };
        let version = KernelVersion::parse(release.trim());
        Ok(Build { version, ..Build::read(&published)? }.into_kernel("host".into(), nearest(version, None)))
    }

    /// The same kernel on a machine that can have this many CPUs.
    #[must_use]
    pub fn with_cpus(self, cpus: NonZeroU16) -> Kernel {
        let Environment { types, config, .. } = &self.environment;
        let rules = bpfv_verifier::Kernel::new(self.release(), types.clone(), config.text().to_owned());
        Kernel { rules: Arc::new(rules.without_symbols(self.unlinked).with_cpus(cpus)), ..self }
    }

    /// `6.12`, `host` or `custom`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The release whose rules apply.
    pub fn release(&self) -> Release {
        self.rules.release()
    }

    /// What the verifier sees of it.
    pub fn rules(&self) -> &bpfv_verifier::Kernel {
        &self.rules
    }

    /// Whether this is a reference kernel as it is. If not, its rules only stand in for the real ones.
    pub fn is_built_in(&self) -> bool {
        self.built_in
    }

    /// What a loader sees of it.
    pub fn environment(&self) -> &Environment {
        &self.environment
    }
}

/// One more than the highest number in a list such as `0-7`.
fn host_cpus() -> Option<NonZeroU16> {
    let list = fs::read_to_string(HOST_CPUS).ok()?;
    NonZeroU16::MIN.checked_add(list.trim().rsplit(['-', ',']).next()?.parse().ok()?)
}

fn host_btf_files() -> Vec<PathBuf> {
    let vmlinux = Path::new(HOST_BTF).join("vmlinux");
    let entries = fs::read_dir(HOST_BTF).into_iter().flatten().flatten();
    let mut files: Vec<PathBuf> = entries.map(|entry| entry.path()).filter(|path| *path != vmlinux).collect();
    files.sort();
    files.insert(0, vmlinux);
    files
}

fn read_types(paths: &[PathBuf]) -> Result<Option<KernelTypes>, FileError> {
    let Some((vmlinux, modules)) = paths.split_first() else { return Ok(None) };
    let btf = Btf::parse(read_btf(vmlinux)?).map_err(|error| FileError::new(vmlinux, error))?;
    let mut types = KernelTypes::new(btf);
    for path in modules {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().replace('-', "_");
        types.add_module(&name, read_btf(path)?).map_err(|error| FileError::new(path, error))?;
    }
    Ok(Some(types))
}

fn read_btf(path: &Path) -> Result<Vec<u8>, FileError> {
    let data = files::read(path, BTF_FILE_LIMIT)?;
    if !data.starts_with(&object::elf::ELFMAG) {
        return Ok(data);
    }
    let elf = ElfFile64::<LittleEndian>::parse(&*data).map_err(|error| FileError::new(path, error))?;
    let section =
        elf.section_by_name(".BTF").ok_or_else(|| FileError::new(path, "there is no .BTF section"))?;
    Ok(section.data().map_err(|error| FileError::new(path, error))?.to_vec())
}

fn read_config(path: &Path) -> Result<String, FileError> {
    let text = files::read_text(path)?;
    match text.lines().any(|line| line.trim_start().starts_with("CONFIG_") && line.contains('=')) {
        true => Ok(text),
        false => Err(FileError::new(path, "not a kernel configuration: it sets no CONFIG_ option")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reference_kernel_is_its_own_nearest_by_version_and_by_types() {
        for &release in Release::ALL {
            let kernel = Kernel::built_in(release);
            let Environment { types, version, .. } = kernel.environment();
            assert_eq!((version.major.into(), version.minor.into()), release.version());
            assert_eq!((nearest(Some(*version), None), nearest(None, Some(types))), (release, release));
        }
    }

    #[test]
    fn other_versions_get_the_most_similar_rules() {
        let rules = ["5.15.0", "6.6.30", "6.14", "7.1"].map(|it| nearest(KernelVersion::parse(it), None));
        assert_eq!(rules, [Release::V6_1, Release::V6_12, Release::V6_12, Release::V6_18]);
    }
}
