//! Why an object or a program could not be loaded.

/// Why an object or a program could not be loaded. The text names the cause, not the file.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The file is not a little-endian BPF object.
    #[error("{0}")]
    NotBpf(&'static str),
    /// The object contradicts itself.
    #[error("malformed object: {0}")]
    Malformed(String),
    /// The object's types cannot be read.
    #[error(transparent)]
    Btf(#[from] bpfv_btf::Error),
    /// The object is past one of the [limits](crate::limits).
    #[error("too large: the limit is {limit} {what}")]
    Limit {
        /// What there is too much of.
        what: &'static str,
        /// The most that is allowed.
        limit: usize,
    },
    /// The object uses something that bpfv does not model.
    #[error("{0} is not supported")]
    Unsupported(String),
    /// The kernel lacks something that the program needs.
    #[error("{0}")]
    Missing(String),
    /// The object leaves something open that an application would supply, such as a program's type.
    #[error("{0}")]
    Incomplete(String),
    /// An option does not fit the object.
    #[error("{0}")]
    Setting(String),
}

impl Error {
    /// A stable name for the kind of failure.
    pub fn kind(&self) -> &'static str {
        match self {
            Error::NotBpf(_) => "not-bpf",
            Error::Malformed(_) | Error::Btf(_) => "malformed-object",
            Error::Limit { .. } => "too-large",
            Error::Unsupported(_) => "unsupported",
            Error::Missing(_) => "missing-in-kernel",
            Error::Incomplete(_) => "incomplete",
            Error::Setting(_) => "bad-setting",
        }
    }
}

impl From<object::Error> for Error {
    fn from(error: object::Error) -> Error {
        Error::Malformed(format!("the file is truncated or corrupt ({error})"))
    }
}

/// An [`Error::Malformed`] from a format string.
macro_rules! malformed {
    ($($text:tt)*) => { $crate::Error::Malformed(format!($($text)*)) };
}
pub(crate) use malformed;

/// `"; did you mean 'x'?"` if one of `known` is close to `name`, or else nothing.
pub fn did_you_mean<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    const CLOSE: f64 = 0.8;
    let wanted = name.to_lowercase();
    let scored = known.into_iter().map(|known| (strsim::jaro(&wanted, &known.to_lowercase()), known));
    let best = scored.filter(|&(score, _)| score >= CLOSE).min_by(|a, b| b.0.total_cmp(&a.0));
    best.map(|(_, known)| format!("; did you mean '{known}'?")).unwrap_or_default()
}
