//! Well-formed instructions as a closed sum type.

use std::fmt;

use crate::opcode;

/// One of the eleven registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u8)]
#[allow(missing_docs)]
pub enum Reg {
    R0,
    R1,
    R2,
    R3,
    R4,
    R5,
    R6,
    R7,
    R8,
    R9,
    R10,
}

impl Reg {
    /// The read-only frame pointer.
    pub const FP: Self = Self::R10;
    /// Every register, in order.
    pub const ALL: [Self; 11] = {
        use Reg::*;
        [R0, R1, R2, R3, R4, R5, R6, R7, R8, R9, R10]
    };
    /// The registers that carry a call's arguments.
    pub const ARGS: [Self; 5] = [Self::R1, Self::R2, Self::R3, Self::R4, Self::R5];

    /// The register with this number, if there is one.
    #[inline]
    pub const fn new(number: u8) -> Option<Self> {
        // Unlike a look-up in `ALL`, this compiles to one comparison.
        Some(match number {
            0 => Self::R0,
            1 => Self::R1,
            2 => Self::R2,
            3 => Self::R3,
            4 => Self::R4,
            5 => Self::R5,
            6 => Self::R6,
            7 => Self::R7,
            8 => Self::R8,
            9 => Self::R9,
            10 => Self::R10,
            _ => return None,
        })
    }

    /// The register's number.
    #[inline]
    pub const fn number(self) -> u8 {
        self as u8
    }

    /// The register's number, for indexing.
    #[inline]
    pub const fn index(self) -> usize {
        self as usize
    }
}

impl fmt::Display for Reg {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "r{}", self.number())
    }
}

/// The second operand of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    /// A register.
    Reg(Reg),
    /// An immediate, sign-extended to the instruction's width.
    Imm(i32),
}

impl From<Reg> for Operand {
    fn from(reg: Reg) -> Self {
        Self::Reg(reg)
    }
}

impl From<i32> for Operand {
    fn from(imm: i32) -> Self {
        Self::Imm(imm)
    }
}

/// How much of its registers an arithmetic instruction or a comparison uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Width {
    /// The low half. A result is zero-extended.
    W32,
    /// All of them.
    W64,
}

impl Width {
    /// 32 or 64.
    #[inline]
    pub const fn bits(self) -> u32 {
        match self {
            Self::W32 => 32,
            Self::W64 => 64,
        }
    }
}

/// The size of a memory access, a sign extension or a byte swap.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Size {
    /// One byte.
    B = 1,
    /// Two bytes.
    H = 2,
    /// Four bytes.
    W = 4,
    /// Eight bytes.
    DW = 8,
}

impl Size {
    /// Every size, smallest first.
    pub const ALL: [Self; 4] = [Self::B, Self::H, Self::W, Self::DW];

    /// The size of this many bits, if there is one.
    pub fn from_bits(bits: i64) -> Option<Self> {
        Self::ALL.into_iter().find(|size| i64::from(size.bits()) == bits)
    }

    /// 1, 2, 4 or 8.
    #[inline]
    pub const fn bytes(self) -> u32 {
        self as u32
    }

    /// 8, 16, 32 or 64.
    #[inline]
    pub const fn bits(self) -> u32 {
        self.bytes() * 8
    }

    /// The size's bits in an opcode.
    #[inline]
    pub const fn code(self) -> u8 {
        match self {
            Self::B => opcode::B,
            Self::H => opcode::H,
            Self::W => opcode::W,
            Self::DW => opcode::DW,
        }
    }
}

/// Declares an enum of operators, each with its bits in an opcode and its symbol in assembly.
macro_rules! operators {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $code:ident $symbol:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub enum $name {
            $(#[doc = concat!("`", $symbol, "`")] $variant,)*
        }

        impl $name {
            /// Every operator.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The operator's bits in an opcode.
            #[inline]
            pub const fn code(self) -> u8 {
                match self { $(Self::$variant => opcode::$code,)* }
            }

            /// The operator in assembly.
            pub const fn symbol(self) -> &'static str {
                match self { $(Self::$variant => $symbol,)* }
            }

            /// The operator with these bits. Of two that share them, the unsigned one.
            #[inline]
            #[allow(unreachable_patterns)]
            pub const fn from_code(code: u8) -> Option<Self> {
                match code {
                    $(opcode::$code => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

operators! {
    /// An arithmetic operation of two operands.
    AluOp {
        Add = ADD "+=",
        Sub = SUB "-=",
        Mul = MUL "*=",
        Div = DIV "/=",
        SDiv = DIV "s/=",
        Mod = MOD "%=",
        SMod = MOD "s%=",
        Or = OR "|=",
        And = AND "&=",
        Xor = XOR "^=",
        Lsh = LSH "<<=",
        Rsh = RSH ">>=",
        Arsh = ARSH "s>>=",
        Mov = MOV "=",
    }
}

operators! {
    /// The condition of a branch.
    Cond {
        Eq = JEQ "==",
        Ne = JNE "!=",
        Gt = JGT ">",
        Ge = JGE ">=",
        Lt = JLT "<",
        Le = JLE "<=",
        SGt = JSGT "s>",
        SGe = JSGE "s>=",
        SLt = JSLT "s<",
        SLe = JSLE "s<=",
        Set = JSET "&",
    }
}

/// What a byte swap converts to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// `le16` and so on: on a little-endian machine this only truncates.
    Little,
    /// `be16` and so on.
    Big,
    /// `bswap16` and so on: the other order, whatever the machine's.
    Swapped,
}

/// A read-modify-write operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum AtomicOp {
    Add,
    Or,
    And,
    Xor,
    FetchAdd,
    FetchOr,
    FetchAnd,
    FetchXor,
    Xchg,
    /// Stores the source if memory equals `r0`, and leaves the old value in `r0`.
    CmpXchg,
}

impl AtomicOp {
    /// Every operation.
    pub const ALL: [Self; 10] = {
        use AtomicOp::*;
        [Add, Or, And, Xor, FetchAdd, FetchOr, FetchAnd, FetchXor, Xchg, CmpXchg]
    };

    /// The operation that an instruction's `imm` names.
    pub fn from_imm(imm: i32) -> Option<Self> {
        Self::ALL.into_iter().find(|op| op.imm() == imm)
    }

    /// The operation as an instruction's `imm`.
    pub const fn imm(self) -> i32 {
        match (self.alu(), self) {
            (Some(alu), _) => alu.code() as i32 | self.fetches() as i32,
            (None, Self::Xchg) => opcode::XCHG,
            (None, _) => opcode::CMPXCHG,
        }
    }

    /// The arithmetic that it does, unless it is an exchange.
    pub const fn alu(self) -> Option<AluOp> {
        match self {
            Self::Add | Self::FetchAdd => Some(AluOp::Add),
            Self::Or | Self::FetchOr => Some(AluOp::Or),
            Self::And | Self::FetchAnd => Some(AluOp::And),
            Self::Xor | Self::FetchXor => Some(AluOp::Xor),
            Self::Xchg | Self::CmpXchg => None,
        }
    }

    /// Its name, as in `atomic64_fetch_add`.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Add => "add",
            Self::Or => "or",
            Self::And => "and",
            Self::Xor => "xor",
            Self::FetchAdd => "fetch_add",
            Self::FetchOr => "fetch_or",
            Self::FetchAnd => "fetch_and",
            Self::FetchXor => "fetch_xor",
            Self::Xchg => "xchg",
            Self::CmpXchg => "cmpxchg",
        }
    }

    /// Whether the old value comes back in a register.
    pub const fn fetches(self) -> bool {
        !matches!(self, Self::Add | Self::Or | Self::And | Self::Xor)
    }
}

/// What a two-slot load puts in its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Imm64 {
    /// A number.
    Value(u64),
    /// A map, by descriptor.
    Map(u32),
    /// An address in the only value of a map, given by descriptor.
    MapValue { map: u32, off: u32 },
    /// A map, by its place in the descriptor array.
    MapByIndex(u32),
    /// An address in the only value of a map, given by its place in the descriptor array.
    MapValueByIndex { map: u32, off: u32 },
    /// The address of a kernel variable or function. Module 0 is the kernel itself.
    Symbol { btf_id: u32, module: u32 },
    /// The address of the subprogram at this distance, counted as for a call.
    Func(i32),
}

/// What a call calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Callee {
    /// A helper, by number.
    Helper(i32),
    /// The subprogram at this distance from the next slot.
    Subprog(i32),
    /// A kernel function. Module 0 is the kernel itself.
    Kfunc { btf_id: u32, module: i16 },
}

/// A well-formed instruction. Jumps are counted from the next slot: see [`crate::InsnIdx::target`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub enum Op {
    /// `dst op= src`
    Alu { width: Width, op: AluOp, dst: Reg, src: Operand },
    /// `dst = -dst`
    Neg { width: Width, dst: Reg },
    /// `dst = (s8)src` and so on.
    MovSx { width: Width, from: Size, dst: Reg, src: Reg },
    /// `dst = be16 dst` and so on.
    Swap { order: ByteOrder, size: Size, dst: Reg },
    /// `dst = addr_space_cast(src, to, from)`
    AddrSpaceCast { dst: Reg, src: Reg, to: u16, from: u16 },
    /// `dst = value`, in two slots.
    LoadImm64 { dst: Reg, value: Imm64 },
    /// `r0 = *(size *)skb[index + off]`
    LoadPacket { size: Size, index: Option<Reg>, off: i32 },
    /// `dst = *(size *)(base + off)`
    Load { size: Size, signed: bool, dst: Reg, base: Reg, off: i16 },
    /// `*(size *)(base + off) = src`
    Store { size: Size, base: Reg, off: i16, src: Operand },
    /// An atomic read-modify-write of four or eight bytes at `base + off`.
    Atomic { size: Size, op: AtomicOp, base: Reg, off: i16, src: Reg },
    /// `dst = load_acquire((size *)(base + off))`
    LoadAcquire { size: Size, dst: Reg, base: Reg, off: i16 },
    /// `store_release((size *)(base + off), src)`
    StoreRelease { size: Size, base: Reg, off: i16, src: Reg },
    /// `goto pc+off`
    Jump { off: i16 },
    /// `gotol pc+off`
    JumpLong { off: i32 },
    /// `if dst cond src goto pc+off`
    Branch { width: Width, cond: Cond, dst: Reg, src: Operand, off: i16 },
    /// `may_goto pc+off`
    MayGoto { off: i16 },
    /// `call callee`
    Call(Callee),
    /// `exit`
    Exit,
}

impl Op {
    /// How many slots it takes.
    #[inline]
    pub const fn slots(self) -> usize {
        if matches!(self, Self::LoadImm64 { .. }) { 2 } else { 1 }
    }
}
