//! The grammar of operands: registers, numbers, addresses, labels and symbols.

use std::collections::HashMap;

use super::cursor::{Cursor, Parsed};
use super::{SymbolKind, Symbols};
use crate::{InsnIdx, Operand, Reg, Size, Width};

/// Where a statement stands, and the names that it can use.
pub(super) struct Scope<'a> {
    pub at: InsnIdx,
    pub labels: &'a HashMap<String, InsnIdx>,
    pub symbols: &'a dyn Symbols,
}

/// One statement, partly read.
pub(super) struct Parser<'a> {
    pub text: Cursor<'a>,
    pub scope: Scope<'a>,
    /// Whether two slots are set aside for it.
    pub is_wide: bool,
}

/// `(u32 *)(r1 +8)`
pub(super) struct Address {
    pub size: Size,
    pub base: Reg,
    pub off: i16,
}

pub(super) fn fit<T: TryFrom<i128>>(value: i128) -> Parsed<T> {
    T::try_from(value).map_err(|_| format!("{value} does not fit in {}", std::any::type_name::<T>()))
}

/// 32 bits, written signed or unsigned.
pub(super) fn bits32(value: i128) -> Parsed<i32> {
    fit::<u32>(value).map(u32::cast_signed).or_else(|_| fit(value))
}

impl Parser<'_> {
    /// `[NAME]`, `[ID]` or `[ID, MODULE]`
    pub fn kernel_symbol(&mut self, kind: SymbolKind) -> Parsed<(u32, i128)> {
        self.bracketed(|this| {
            Ok((fit(this.symbol(kind)?)?, if this.text.eat(",") { this.number()? } else { 0 }))
        })
    }

    pub fn bracketed<T>(&mut self, inside: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.text.expect("[")?;
        let value = inside(self)?;
        self.text.expect("]").map(|()| value)
    }

    pub fn symbol(&mut self, kind: SymbolKind) -> Parsed<i128> {
        match self.text.literal() {
            Some(number) => Ok(number.into()),
            None => self.text.word().map_or(self.text.expected("a name"), |name| self.resolve(kind, name)),
        }
    }

    pub fn resolve(&self, kind: SymbolKind, name: &str) -> Parsed<i128> {
        let what = match kind {
            SymbolKind::Map => "map",
            SymbolKind::Kfunc => "function",
            SymbolKind::Ksym => "kernel symbol",
            SymbolKind::Constant => "constant",
        };
        let value = self.scope.symbols.resolve(kind, name);
        value.map(i128::from).ok_or_else(|| format!("there is no {what} `{}`", name.escape_debug()))
    }

    /// `(ADDRESS, r1)`, or `(ADDRESS, r0, r1)` with a register `between`.
    pub fn address_and_register(&mut self, between: Option<Reg>) -> Parsed<(Address, Reg)> {
        self.text.expect("(")?;
        let address = self.address()?;
        self.text.expect(",")?;
        if let Some(between) = between {
            same_register(between, self.register()?.number())?;
            self.text.expect(",")?;
        }
        let src = self.register()?;
        self.text.expect(")").map(|()| (address, src))
    }

    pub fn address(&mut self) -> Parsed<Address> {
        self.pointer_type("u").and_then(|size| self.location(size))
    }

    /// `(u32 *)`
    pub fn pointer_type(&mut self, sign: &str) -> Parsed<Size> {
        self.text.expect("(")?;
        let size = self.size(sign)?;
        self.text.expect("*")?;
        self.text.expect(")").map(|()| size)
    }

    pub fn size(&mut self, sign: &str) -> Parsed<Size> {
        let size = self.text.attempt(|text| Size::from_bits(text.numbered(sign)?.into()));
        size.map_or_else(|| self.text.expected(&format!("a type such as `{sign}32`")), Ok)
    }

    /// `(r1 +8)`
    pub fn location(&mut self, size: Size) -> Parsed<Address> {
        self.text.expect("(")?;
        let (base, off) = (self.register()?, fit(self.terms(0)?)?);
        self.text.expect(")").map(|()| Address { size, base, off })
    }

    /// A label or `pc+N`, as a distance from the next slot.
    pub fn target<T: TryFrom<i128>>(&mut self) -> Parsed<T> {
        let mut after = self.text;
        let Some(label) = after.word().filter(|word| !word.eq_ignore_ascii_case("pc")) else {
            self.text.eat("pc");
            return fit(self.number()?);
        };
        self.text = after;
        let to = self.scope.labels.get(label).ok_or_else(|| format!("there is no label `{label}`"))?;
        fit(i128::from(to.0) - i128::from(self.scope.at.next().0))
    }

    pub fn operand(&mut self, width: Width) -> Parsed<Operand> {
        if let Some(src) = self.try_register(width) {
            return Ok(Operand::Reg(src));
        }
        let value = self.number()?;
        // A 64-bit operation sign-extends its immediate, so 0xffffffff would not mean what it says.
        Ok(Operand::Imm(if width == Width::W32 { bits32(value)? } else { fit(value)? }))
    }

    pub fn try_register(&mut self, width: Width) -> Option<Reg> {
        self.text.attempt(|text| Reg::new(text.numbered(register_prefix(width))?))
    }

    pub fn any_register(&mut self) -> Option<(Width, Reg)> {
        [Width::W64, Width::W32].into_iter().find_map(|width| Some((width, self.try_register(width)?)))
    }

    /// A register of either spelling, where the spelling does not choose the instruction.
    pub fn register(&mut self) -> Parsed<Reg> {
        self.any_register().map_or_else(|| self.text.expected("a register"), |(_, reg)| Ok(reg))
    }

    /// A sum of literals and constants.
    pub fn number(&mut self) -> Parsed<i128> {
        self.text.eat("+");
        self.term().and_then(|first| self.terms(first))
    }

    /// Adds any further terms to `sum`.
    pub fn terms(&mut self, mut sum: i128) -> Parsed<i128> {
        while self.text.eat("+") || { self.text }.eat("-") {
            sum += self.term()?;
        }
        Ok(sum)
    }

    fn term(&mut self) -> Parsed<i128> {
        let sign = if self.text.eat("-") { -1 } else { 1 };
        let value = match self.text.braced() {
            Some(name) => self.resolve(SymbolKind::Constant, name)?,
            None => self.text.literal().map_or_else(|| self.text.expected("a number"), Ok)?.into(),
        };
        Ok(sign * value)
    }
}

pub(super) fn register_prefix(width: Width) -> &'static str {
    if width == Width::W32 { "w" } else { "r" }
}

pub(super) fn same_register(wanted: Reg, found: u8) -> Parsed<()> {
    if wanted.number() == found { Ok(()) } else { Err(format!("this must be {wanted}, not r{found}")) }
}
