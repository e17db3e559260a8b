//! A kernel's build configuration and version.

use std::borrow::Cow;
use std::fmt;
use std::sync::Arc;

/// The text of a kernel's `.config`. It is searched on demand, so making one reads nothing.
#[derive(Clone, Debug, Default)]
pub struct KernelConfig(Arc<Cow<'static, str>>);

impl KernelConfig {
    /// Wraps the text of a configuration.
    pub fn new(text: impl Into<Cow<'static, str>>) -> KernelConfig {
        KernelConfig(Arc::new(text.into()))
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        self.0.trim_start_matches('\u{feff}')
    }

    /// The value of an option such as `CONFIG_HZ`, as written; `None` if it is not set.
    pub fn get(&self, name: &str) -> Option<&str> {
        let text = self.text();
        text.match_indices(name).find_map(|(at, _)| {
            let before = text[..at].trim_end_matches([' ', '\t']);
            let value = text[at + name.len()..].trim_start_matches([' ', '\t']).strip_prefix('=')?;
            let value = value.split(['\n', '\r']).next()?.trim();
            (before.is_empty() || before.ends_with(['\n', '\r'])).then_some(value)
        })
    }

    /// The version in the comment that heads a generated configuration.
    pub fn version(&self) -> Option<KernelVersion> {
        let mut words =
            self.text().split_whitespace().take(64).skip_while(|word| !word.starts_with("Linux/"));
        KernelVersion::parse(words.nth(1)?)
    }
}

/// A kernel's version, such as 6.12.5.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KernelVersion {
    /// The first number.
    pub major: u8,
    /// The second number.
    pub minor: u8,
    /// The stable update.
    pub patch: u16,
}

impl KernelVersion {
    /// Reads the start of a release such as `6.8.0-45-generic`.
    pub fn parse(release: &str) -> Option<KernelVersion> {
        let mut numbers = release.split(|c: char| !c.is_ascii_digit() && c != '.').next()?.split('.');
        let (major, minor) = (numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?);
        Some(KernelVersion {
            major,
            minor,
            patch: numbers.next().map_or(Some(0), |patch| patch.parse().ok())?,
        })
    }

    /// `LINUX_VERSION_CODE`.
    pub fn code(self) -> u32 {
        u32::from(self.major) << 16 | u32::from(self.minor) << 8 | u32::from(self.patch.min(255))
    }
}

impl fmt::Display for KernelVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_option_is_found_only_as_a_whole_name_at_the_start_of_a_line() {
        let text = "\u{feff}CONFIG_A=y\r\n# CONFIG_B=y\r\nCONFIG_HZ_250=y\r\n\r\n  CONFIG_HZ = 250 \r\nCONFIG_S=\"CONFIG_C=y\"";
        let config = KernelConfig::new(text);
        let values = ["CONFIG_A", "CONFIG_B", "CONFIG_C", "CONFIG_HZ"].map(|name| config.get(name));
        assert_eq!(values, [Some("y"), None, None, Some("250")]);
    }

    #[test]
    fn the_version_code_saturates_its_last_byte() {
        let config = KernelConfig::new("#\n# Linux/x86 5.4.300-rc1 Kernel Configuration\n");
        assert_eq!(config.version().map(KernelVersion::code), Some(0x05_04_ff));
        assert_eq!(KernelVersion::parse("6.8-generic").map(KernelVersion::code), Some(0x06_08_00));
        assert_eq!(KernelVersion::parse("six"), None);
    }
}
