//! The kinds of type, and the shape of each kind's record.

/// What a type is. The discriminants are the format's `BTF_KIND_*` numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    Void,
    Int,
    Ptr,
    Array,
    Struct,
    Union,
    Enum,
    Fwd,
    Typedef,
    Volatile,
    Const,
    Restrict,
    Func,
    FuncProto,
    Var,
    Datasec,
    Float,
    DeclTag,
    TypeTag,
    Enum64,
}

/// Each kind with the kernel's name for it, in the order of their numbers.
const KINDS: [(Kind, &str); 20] = [
    (Kind::Void, "UNKNOWN"),
    (Kind::Int, "INT"),
    (Kind::Ptr, "PTR"),
    (Kind::Array, "ARRAY"),
    (Kind::Struct, "STRUCT"),
    (Kind::Union, "UNION"),
    (Kind::Enum, "ENUM"),
    (Kind::Fwd, "FWD"),
    (Kind::Typedef, "TYPEDEF"),
    (Kind::Volatile, "VOLATILE"),
    (Kind::Const, "CONST"),
    (Kind::Restrict, "RESTRICT"),
    (Kind::Func, "FUNC"),
    (Kind::FuncProto, "FUNC_PROTO"),
    (Kind::Var, "VAR"),
    (Kind::Datasec, "DATASEC"),
    (Kind::Float, "FLOAT"),
    (Kind::DeclTag, "DECL_TAG"),
    (Kind::TypeTag, "TYPE_TAG"),
    (Kind::Enum64, "ENUM64"),
];

impl Kind {
    /// The kind that a record's `info` word names.
    #[inline]
    pub(crate) fn of_info(info: u32) -> Option<Kind> {
        KINDS.get((info >> 24 & 0x1f) as usize).map(|&(kind, _)| kind)
    }

    /// The name that the kernel's messages use, such as `FUNC_PROTO`.
    pub fn name(self) -> &'static str {
        KINDS[self as usize].1
    }

    /// Whether this only renames or qualifies another type: a typedef, a qualifier or a type tag.
    #[inline]
    pub fn is_modifier(self) -> bool {
        matches!(self, Kind::Typedef | Kind::Volatile | Kind::Const | Kind::Restrict | Kind::TypeTag)
    }

    /// Whether a record's third word is a type id. Otherwise it is a size, or unused.
    #[inline]
    pub(crate) fn has_target(self) -> bool {
        self.is_modifier()
            || matches!(self, Kind::Ptr | Kind::Func | Kind::FuncProto | Kind::Var | Kind::DeclTag)
    }

    /// How many words follow the three that every record has, given its count of entries.
    #[inline]
    pub(crate) fn trailing_words(self, entries: usize) -> usize {
        match self {
            Kind::Int | Kind::Var | Kind::DeclTag => 1,
            Kind::Array => 3,
            Kind::Struct | Kind::Union | Kind::Datasec | Kind::Enum64 => 3 * entries,
            Kind::Enum | Kind::FuncProto => 2 * entries,
            _ => 0,
        }
    }
}

/// Who can see a function or a variable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Linkage {
    /// Its own object alone.
    Static,
    /// Everyone. A global function is verified on its own.
    Global,
    /// It is defined elsewhere.
    Extern,
}
