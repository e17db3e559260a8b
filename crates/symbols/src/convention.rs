//! Where the calling conventions put arguments and results: System V on x86_64, AAPCS64, and what is
//! settled of Rust's own.

use std::collections::HashSet;

use bpfv_btf::{Kind, Type, TypeId};

/// A processor that the tracer knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// x86_64.
    X86_64,
    /// aarch64.
    Aarch64,
}

/// Where eight bytes of a value are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// In the n-th of the general registers that carry arguments, or results.
    General(u8),
    /// In the n-th vector register.
    Float(u8),
    /// Four bytes in the n-th vector register and four in the next.
    FloatPair(u8),
    /// In the n-th word of the stack arguments.
    Stack(u32),
    /// They are the address of the n-th word of the stack arguments.
    StackAddress(u32),
    /// The convention does not say, or puts them out of reach.
    Unknown,
}

/// An argument or a result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Value {
    /// The parameter's name, if it has one.
    pub name: String,
    /// Its declared type.
    pub ty: TypeId,
    /// Whether it is given as a pointer to that type: it is larger than 16 bytes, or may not be copied.
    pub by_address: bool,
    /// A place for each eight bytes of it, or one for its address.
    pub places: Vec<Place>,
}

/// A function's fixed arguments and its result.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    /// The arguments that take up room.
    pub arguments: Vec<Value>,
    /// The result, unless it is `void`.
    pub result: Option<Value>,
}

#[derive(Clone, Copy)]
pub(crate) enum Language<'a> {
    /// C or C++, with the classes that are always passed by address.
    C(&'a HashSet<TypeId>),
    Rust,
}

/// How a type travels, while there are registers left.
enum Class {
    /// For each eight bytes, whether they are floating point.
    Words(Vec<bool>),
    /// On aarch64, one register for each of this many floating-point members of this size.
    Floats(usize, u32),
    /// Copied to the stack.
    Memory,
    /// As a pointer to a copy.
    Address,
    Unknown,
}

/// A scalar inside a type.
struct Leaf {
    offset: u32,
    size: u32,
    is_float: bool,
}

/// The scalars of a type of at most 64 bytes; `None` if it nests without end.
fn leaves(ty: Type<'_>, offset: u32, budget: &mut u32, found: &mut Vec<Leaf>) -> Option<()> {
    *budget = budget.checked_sub(1)?;
    let ty = ty.skip_modifiers();
    if let Some(array) = ty.array() {
        let element = ty.btf().get(array.element)?;
        let size = element.size()?;
        (0..array.len)
            .try_for_each(|n| leaves(element, offset.checked_add(n.checked_mul(size)?)?, budget, found))
    } else if ty.is_composite() {
        ty.members().try_for_each(|member| match member.bitfield_size {
            0 => leaves(member.ty(), offset.checked_add(member.byte_offset())?, budget, found),
            _ => {
                found.push(Leaf {
                    offset: offset.checked_add(member.byte_offset())?,
                    size: 1,
                    is_float: false,
                });
                Some(())
            }
        })
    } else {
        found.push(Leaf { offset, size: ty.size()?, is_float: ty.kind() == Kind::Float });
        Some(())
    }
}

fn classify(ty: Type<'_>, architecture: Architecture, language: Language<'_>) -> Option<Class> {
    let (ty, size) = (ty.skip_modifiers(), ty.size()?);
    let mut scalars = Vec::new();
    if size <= 64 {
        leaves(ty, 0, &mut 500, &mut scalars)?;
    }
    let float_word = |word: u32| {
        let mut inside = scalars.iter().filter(|leaf| leaf.offset / 8 == word).peekable();
        inside.peek().is_some() && inside.all(|leaf| leaf.is_float)
    };
    let words = || Class::Words((0..size.div_ceil(8)).map(float_word).collect());
    let uniform_floats = scalars.first().is_some_and(|first| {
        scalars.iter().all(|leaf| leaf.is_float && leaf.size == first.size) && size <= 4 * first.size
    });
    Some(match (language, architecture) {
        (Language::Rust, _) if size > 32 => Class::Address,
        // A pair of wide scalars may be passed in registers.
        (Language::Rust, _) if size > 16 && scalars.len() > 2 => Class::Address,
        // Enums show no members, and other small structs are packed in ways that change between releases.
        (Language::Rust, _)
            if size == 0
                || scalars.len() == size.div_ceil(8) as usize
                    && scalars.iter().all(|leaf| leaf.size == size.min(8)) =>
        {
            words()
        }
        (Language::Rust, _) => Class::Unknown,
        (Language::C(non_trivial), _) if non_trivial.contains(&ty.id()) => Class::Address,
        // Vectors are described as arrays, and an empty class takes no register.
        (_, _) if ty.array().is_some() || size <= 16 && scalars.is_empty() => Class::Unknown,
        (_, Architecture::Aarch64) if uniform_floats => {
            Class::Floats((size / scalars[0].size.max(1)) as usize, scalars[0].size)
        }
        (_, Architecture::Aarch64) if size > 16 => Class::Address,
        (_, Architecture::Aarch64) => Class::Words(vec![false; size.div_ceil(8) as usize]),
        (_, Architecture::X86_64) => {
            let in_memory =
                |leaf: &Leaf| leaf.is_float && leaf.size > 8 || !leaf.offset.is_multiple_of(leaf.size.max(1));
            if size > 16 || scalars.iter().any(in_memory) { Class::Memory } else { words() }
        }
    })
}

/// Hands out registers and stack words from left to right.
struct Allocator {
    architecture: Architecture,
    general: u8,
    float: u8,
    stack: u32,
    /// Whether an earlier argument took an unknown amount of room.
    lost: bool,
}

impl Allocator {
    const FLOAT_REGISTERS: u8 = 8;

    fn new(architecture: Architecture) -> Self {
        Self { architecture, general: 0, float: 0, stack: 0, lost: false }
    }

    fn on_stack(&mut self, words: u32, aligned: bool) -> u32 {
        let start = if aligned { self.stack.saturating_add(1) & !1 } else { self.stack };
        self.stack = start.saturating_add(words);
        start
    }

    /// Returns whether the places hold the value's address, and the places.
    fn place(&mut self, class: Class, size: u32, aligned: bool) -> (bool, Vec<Place>) {
        let words = size.div_ceil(8);
        let is_aarch64 = self.architecture == Architecture::Aarch64;
        let general_registers = if is_aarch64 { 8 } else { 6 };
        self.lost |= matches!(class, Class::Unknown);
        match class {
            Class::Address => return (true, self.place(Class::Words(vec![false]), 8, false).1),
            _ if self.lost => {
                return (size > 16, vec![Place::Unknown; if size > 16 { 1 } else { words.max(1) as usize }]);
            }
            Class::Words(floats) => {
                self.general += self.general % 2 * u8::from(aligned && is_aarch64);
                let float = floats.iter().filter(|&&is_float| is_float).count() as u8;
                if self.float + float <= Self::FLOAT_REGISTERS
                    && self.general + floats.len() as u8 - float <= general_registers
                {
                    return (false, floats.into_iter().map(|is_float| self.register(is_float)).collect());
                }
                self.general = if is_aarch64 { general_registers } else { self.general };
            }
            Class::Floats(count, each) if usize::from(self.float) + count <= Self::FLOAT_REGISTERS.into() => {
                let first = self.float;
                self.float += count as u8;
                let place = |word: u8| match each {
                    8 => Place::Float(first + word),
                    4 if usize::from(word) * 2 + 1 < count => Place::FloatPair(first + word * 2),
                    4 => Place::Float(first + word * 2),
                    _ => Place::Unknown,
                };
                return if size > 16 {
                    (true, vec![Place::Unknown])
                } else {
                    (false, (0..words as u8).map(place).collect())
                };
            }
            Class::Floats(..) => self.float = Self::FLOAT_REGISTERS,
            Class::Memory | Class::Unknown => {}
        }
        let start = self.on_stack(words, aligned);
        if size > 16 {
            (true, vec![Place::StackAddress(start)])
        } else {
            (false, (start..self.stack).map(Place::Stack).collect())
        }
    }

    fn register(&mut self, is_float: bool) -> Place {
        let next = if is_float { &mut self.float } else { &mut self.general };
        *next += 1;
        if is_float { Place::Float(*next - 1) } else { Place::General(*next - 1) }
    }
}

/// Whether the type holds a 16-byte scalar, and so is aligned to 16.
fn is_aligned(ty: Type<'_>) -> bool {
    let mut scalars = Vec::new();
    leaves(ty, 0, &mut 500, &mut scalars);
    scalars.iter().any(|leaf| leaf.size == 16)
}

pub(crate) fn signature(
    prototype: Type<'_>,
    architecture: Architecture,
    language: Language<'_>,
) -> Signature {
    let class = |ty| classify(ty, architecture, language).unwrap_or(Class::Unknown);
    let mut allocator = Allocator::new(architecture);
    let returns = prototype.target();
    let result = (!returns.skip_modifiers().is_void()).then(|| {
        let size = returns.size().unwrap_or(8);
        let is_x87 = returns.skip_modifiers().kind() == Kind::Float;
        let (by_address, places) = match (class(returns), architecture) {
            (Class::Memory, _) if is_x87 => (false, vec![Place::Unknown]),
            // The caller passes room for it: as a hidden first argument that comes back, or in x8, which does not.
            (Class::Memory | Class::Address, Architecture::X86_64) => (true, vec![allocator.register(false)]),
            (Class::Address, Architecture::Aarch64) => (true, vec![Place::Unknown]),
            (class, _) => {
                allocator.lost = matches!(class, Class::Unknown) && size > 16;
                Allocator::new(architecture).place(class, size, false)
            }
        };
        Value { name: String::new(), ty: returns.id(), by_address, places }
    });
    // BTF marks `...` with a last parameter that has no type.
    let fixed = prototype.params().filter(|param| param.type_id != TypeId::VOID);
    let arguments = fixed.map(|param| {
        let ty = param.ty();
        let (by_address, places) = allocator.place(class(ty), ty.size().unwrap_or(8), is_aligned(ty));
        Value { name: param.name().to_owned(), ty: ty.id(), by_address, places }
    });
    Signature {
        arguments: arguments.filter(|value| !value.places.is_empty()).collect(),
        result: result.filter(|value| !value.places.is_empty()),
    }
}

#[cfg(test)]
mod tests {
    use bpfv_btf::BtfBuilder;

    use super::Place::*;
    use super::*;

    /// The places of the arguments and then of the result, for types named by one letter each.
    fn places(architecture: Architecture, returns: char, params: &str) -> Vec<Vec<Place>> {
        let mut builder = BtfBuilder::new();
        let (long, double, float) =
            (builder.int("long", 8, true), builder.float("double", 8), builder.float("float", 4));
        let mixed = builder.structure("mixed", 16, &[("a", double, 0), ("b", long, 64)]);
        let floats = builder.structure("floats", 12, &[("x", float, 0), ("y", float, 32), ("z", float, 64)]);
        let big = builder.structure("big", 24, &[("a", long, 0), ("b", long, 64), ("c", long, 128)]);
        let ty = |letter| [long, double, mixed, floats, big]["ldmfb".find(letter).unwrap()];
        let prototype = builder
            .prototype(ty(returns), &params.chars().map(|letter| ("", ty(letter))).collect::<Vec<_>>());
        let found =
            signature(builder.build().unwrap().ty(prototype), architecture, Language::C(&HashSet::new()));
        found.arguments.into_iter().chain(found.result).map(|value| value.places).collect()
    }

    #[test]
    fn system_v() {
        let places = |returns, params| places(Architecture::X86_64, returns, params);
        assert_eq!(
            places('d', "dlm"),
            [&[Float(0)][..], &[General(0)], &[Float(1), General(1)], &[Float(0)]]
        );
        assert_eq!(
            places('b', "lbf"),
            [&[General(1)][..], &[StackAddress(0)], &[Float(0), Float(1)], &[General(0)]]
        );
        assert_eq!(places('l', "llllllmd")[6..8], [&[Stack(0), Stack(1)][..], &[Float(0)]]);
    }

    #[test]
    fn aapcs64() {
        let places = |returns, params| places(Architecture::Aarch64, returns, params);
        assert_eq!(
            places('b', "mfb"),
            [&[General(0), General(1)][..], &[FloatPair(0), Float(2)], &[General(2)], &[Unknown]]
        );
        assert_eq!(places('l', "lllllllml")[7..9], [&[Stack(0), Stack(1)][..], &[Stack(2)]]);
    }
}
