//! What is known of a register or of a word in the frame.

/// With a whole word in each variant, it is passed in two registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    Unknown,
    Number(i64),
    /// The stack pointer that the function was entered with, plus this, which fits 32 bits.
    Stack(i64),
    /// Some other address in its frame.
    Frame,
    /// This address in the module, perhaps with an index added.
    Address(usize),
    /// The upper bits of one.
    Page(usize),
    /// The word that the module has at this address, perhaps with an offset added.
    Loaded(usize),
    /// Derived from these of the arguments, a bit for each.
    Arguments(u64),
    ReturnAddress,
    /// Read from the frame, from a place that may be the return address's.
    Reloaded,
}

impl Value {
    #[inline(always)]
    fn kind(self) -> u8 {
        match self {
            Self::Unknown => kind::UNKNOWN,
            Self::Number(_) => kind::NUMBER,
            Self::Stack(_) => kind::STACK,
            Self::Frame => kind::FRAME,
            Self::Address(_) => kind::ADDRESS,
            Self::Page(_) => kind::PAGE,
            Self::Loaded(_) => kind::LOADED,
            Self::Arguments(_) => kind::ARGUMENTS,
            Self::ReturnAddress => kind::RETURN_ADDRESS,
            Self::Reloaded => kind::RELOADED,
        }
    }

    /// `Stack(offset)`, so many bytes on.
    #[inline(always)]
    pub fn stack(offset: i64, bytes: i64) -> Self {
        i32::try_from(offset.wrapping_add(bytes)).map_or(Self::Frame, |sum| Self::Stack(sum.into()))
    }

    /// The sum. If one of the two is a pointer, the result points into the same thing.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        use Value::*;
        match if let Number(_) = self { (other, self) } else { (self, other) } {
            (Number(a), Number(b)) => Number(a.wrapping_add(b)),
            (Stack(offset), Number(n)) => Self::stack(offset, n),
            (Address(address) | Page(address), Number(n)) => Address(address.wrapping_add_signed(n as isize)),
            (same @ (ReturnAddress | Reloaded), Number(0)) => same,
            (Stack(_) | Frame, _) | (_, Stack(_) | Frame) => Frame,
            (pointer @ Address(_), _) | (_, pointer @ Address(_)) => pointer,
            (Arguments(a), Arguments(b)) => Arguments(a | b),
            (pointer @ (Loaded(_) | Arguments(_)), _) | (_, pointer @ (Loaded(_) | Arguments(_))) => pointer,
            _ => Unknown,
        }
    }
}

/// The variants of [`Value`] by number. In the same order, they take no instruction to convert.
pub(super) mod kind {
    pub const UNKNOWN: u8 = 0;
    pub const NUMBER: u8 = 1;
    pub const STACK: u8 = 2;
    pub const FRAME: u8 = 3;
    pub const ADDRESS: u8 = 4;
    pub const PAGE: u8 = 5;
    pub const LOADED: u8 = 6;
    pub const ARGUMENTS: u8 = 7;
    pub const RETURN_ADDRESS: u8 = 8;
    pub const RELOADED: u8 = 9;
}

/// Values, with their kinds apart from their contents. They are copied at each branch, and so take half the room.
#[derive(Clone, Copy)]
pub(super) struct Values<const N: usize> {
    pub kinds: [u8; N],
    pub words: [i64; N],
}

impl<const N: usize> Values<N> {
    pub const UNKNOWN: Self = Self { kinds: [kind::UNKNOWN; N], words: [0; N] };

    #[inline(always)]
    pub fn has_pointers(&self) -> bool {
        self.kinds
            .iter()
            .fold(false, |has, it| has | matches!(*it, kind::ADDRESS | kind::PAGE | kind::LOADED))
    }

    #[inline(always)]
    pub fn get(&self, position: usize) -> Value {
        let word = self.words[position];
        match self.kinds[position] {
            kind::UNKNOWN => Value::Unknown,
            kind::NUMBER => Value::Number(word),
            kind::STACK => Value::Stack(word),
            kind::FRAME => Value::Frame,
            kind::ADDRESS => Value::Address(word as usize),
            kind::PAGE => Value::Page(word as usize),
            kind::LOADED => Value::Loaded(word as usize),
            kind::ARGUMENTS => Value::Arguments(word as u64),
            kind::RETURN_ADDRESS => Value::ReturnAddress,
            kind::RELOADED => Value::Reloaded,
            _ => unreachable!("no value is of that kind"),
        }
    }

    #[inline(always)]
    pub fn set(&mut self, position: usize, value: Value) {
        self.kinds[position] = value.kind();
        self.words[position] = match value {
            Value::Number(word) | Value::Stack(word) => word,
            Value::Address(word) | Value::Page(word) | Value::Loaded(word) => word as i64,
            Value::Arguments(word) => word as i64,
            Value::Unknown | Value::Frame | Value::ReturnAddress | Value::Reloaded => 0,
        };
    }
}
