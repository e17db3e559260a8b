//! Reading one address's unwind rule from `.eh_frame`, without a lock and without the heap.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, NativeEndian, Operation, Pointer, Register,
    RegisterRule, UnwindContext, UnwindContextStorage, UnwindExpression, UnwindSection, UnwindTableRow,
    Vendor,
};

use crate::Module;
use crate::arch::{self, DWARF_REGISTERS, HAS_LINK_REGISTER};

type Section = EhFrame<EndianSlice<'static, NativeEndian>>;

/// What a value in the caller's frame is computed from.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub(super) enum Base {
    Nothing = 0,
    Cfa,
    StackPointer,
    FramePointer,
    Keep,
    Link,
}

impl Base {
    pub const COUNT: usize = 6;

    fn of(register: Register) -> Option<Self> {
        let bases = [Self::StackPointer, Self::FramePointer, Self::Keep, Self::Link];
        let base = bases[DWARF_REGISTERS.iter().position(|&number| number == register.0)?];
        (base != Self::Link || HAS_LINK_REGISTER).then_some(base)
    }
}

/// `base + offset`, or the word at that address.
#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(super) base: Base,
    pub(super) load: bool,
    pub(super) offset: i32,
}

impl Place {
    fn new(base: Base, offset: i64, load: bool) -> Option<Self> {
        Some(Self { base, load, offset: offset.try_into().ok()? })
    }

    const fn same(base: Base) -> Self {
        Self { base, load: false, offset: 0 }
    }
}

/// How to get from a frame to its caller's. All zeroes is a valid rule.
#[derive(Clone, Copy)]
pub(crate) struct Rule {
    pub cfa: Place,
    pub stack_pointer: Place,
    pub frame_pointer: Place,
    pub keep: Place,
    pub return_address: Place,
    pub link: Place,
    pub is_signal_frame: bool,
    /// Whether the function has pushed its return address on the compiler's shadow call stack by here.
    pub uses_shadow_call_stack: bool,
    /// For a library that may be unloaded, a mark of the tables that the rule came from; otherwise zero.
    origin: u32,
}

impl Rule {
    #[inline]
    pub fn is_current(&self, address: usize) -> bool {
        self.origin == 0 || Tables::of(address).is_some_and(|tables| tables.origin == self.origin)
    }
}

/// What `_dl_find_object` fills in.
#[repr(C)]
#[derive(Default)]
struct FoundObject {
    flags: u64,
    start: usize,
    end: usize,
    link_map: usize,
    eh_frame_hdr: usize,
    reserved: [u64; 7],
}

type FindObject = unsafe extern "C" fn(usize, *mut FoundObject) -> c_int;

static MODULES: OnceLock<(Vec<Module>, Option<FindObject>)> = OnceLock::new();

/// Notes the modules that are loaded now. Later ones are found through glibc 2.35's lock-free lookup.
pub(crate) fn remember_modules() {
    MODULES.get_or_init(|| {
        let modules = Module::all();
        // SAFETY: the name is a C string, and this is that function's type.
        let find = unsafe {
            std::mem::transmute::<*mut c_void, Option<FindObject>>(libc::dlsym(
                libc::RTLD_DEFAULT,
                c"_dl_find_object".as_ptr(),
            ))
        };
        (modules, find)
    });
}

/// A module's unwind tables.
struct Tables {
    span: Range<usize>,
    header: usize,
    origin: u32,
}

impl Tables {
    fn of(address: usize) -> Option<Self> {
        let (modules, find) = MODULES.get()?;
        if let Some(module) = modules.iter().find(|module| module.is_code(address)) {
            return Some(Self { span: module.span(), header: module.eh_frame_hdr?, origin: 0 });
        }
        let mut found = FoundObject::default();
        // SAFETY: the function writes only to `found`.
        (unsafe { find.as_ref()?(address, &mut found) } == 0 && found.eh_frame_hdr != 0).then(|| {
            let mark =
                (found.eh_frame_hdr ^ found.end.rotate_left(20) ^ found.link_map.rotate_left(40)) as u64;
            let origin = (mark.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32 | 1;
            Self { span: found.start..found.end, header: found.eh_frame_hdr, origin }
        })
    }

    /// The module's memory from `start` on. The tables say where they end; nothing else is read.
    fn from(&self, start: usize) -> Option<&'static [u8]> {
        // SAFETY: the module has a frame on this thread's stack, and so stays loaded while this is used.
        self.span
            .contains(&start)
            .then(|| unsafe { std::slice::from_raw_parts(start as *const u8, self.span.end - start) })
    }
}

/// Room for the rules of a function, on the stack.
struct Storage;

impl UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 24];
    type Stack = [UnwindTableRow<usize, Self>; 3];
}

/// The rule for the instruction that holds the byte at `address`.
#[cold]
pub(super) fn find(address: usize) -> Option<Rule> {
    if let Some(offsets) = arch::signal_frame_offsets(address.wrapping_add(1)) {
        let [stack_pointer, frame_pointer, keep, link, return_address] =
            offsets.map(|offset| Place { base: Base::StackPointer, load: true, offset });
        let (cfa, is_signal_frame, uses_shadow_call_stack) = (stack_pointer, true, false);
        return Some(Rule {
            cfa,
            stack_pointer,
            frame_pointer,
            keep,
            return_address,
            link,
            is_signal_frame,
            uses_shadow_call_stack,
            origin: 0,
        });
    }
    let tables = Tables::of(address)?;
    let bases = BaseAddresses::default().set_eh_frame_hdr(tables.header as u64);
    let header = EhFrameHdr::new(tables.from(tables.header)?, NativeEndian).parse(&bases, 8).ok()?;
    let Pointer::Direct(start) = header.eh_frame_ptr() else { return None };
    let mut section = EhFrame::new(tables.from(start as usize)?, NativeEndian);
    section.set_vendor(if HAS_LINK_REGISTER { Vendor::AArch64 } else { Vendor::Default });
    let bases = bases.set_eh_frame(start);
    let entry =
        header.table()?.fde_for_address(&section, &bases, address as u64, Section::cie_from_offset).ok()?;
    let mut context = UnwindContext::<usize, Storage>::new_in();
    let row = entry.unwind_info_for_address(&section, &bases, &mut context, address as u64).ok()?;

    let register = |number: u16, unchanged: Base| match row.register(Register(number)) {
        None | Some(RegisterRule::SameValue) => Some(Place::same(unchanged)),
        Some(RegisterRule::Undefined) => Some(Place::same(Base::Nothing)),
        Some(RegisterRule::Offset(offset)) => Place::new(Base::Cfa, offset, true),
        Some(RegisterRule::ValOffset(offset)) => Place::new(Base::Cfa, offset, false),
        Some(RegisterRule::Register(other)) => Base::of(other).map(Place::same),
        Some(RegisterRule::Expression(expression)) => simple_expression(expression, &section)
            .filter(|place| !place.load)
            .map(|place| Place { load: true, ..place }),
        Some(RegisterRule::ValExpression(expression)) => simple_expression(expression, &section),
        Some(_) => None,
    };
    let [stack_pointer, frame_pointer, keep, _] = DWARF_REGISTERS;
    let function = entry.initial_address() as usize;
    Some(Rule {
        cfa: match *row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Place::new(Base::of(register)?, offset, false)?
            }
            CfaRule::Expression(expression) => simple_expression(expression, &section)?,
        },
        stack_pointer: register(stack_pointer, Base::Cfa)?,
        frame_pointer: register(frame_pointer, Base::FramePointer)?,
        keep: register(keep, Base::Keep)?,
        return_address: register(entry.cie().return_address_register().0, Base::Link)?,
        link: Place::same(Base::Nothing),
        is_signal_frame: entry.is_signal_trampoline(),
        uses_shadow_call_stack: arch::pushes_shadow_call_stack(
            tables.from(function)?.get(..address - function)?,
        ),
        origin: tables.origin,
    })
}

/// Understands a register plus an offset, perhaps loaded from: what signal frames and realigned stacks use.
fn simple_expression(expression: UnwindExpression<usize>, section: &Section) -> Option<Place> {
    let encoding = gimli::Encoding { address_size: 8, format: gimli::Format::Dwarf32, version: 4 };
    let mut operations = expression.get(section).ok()?.operations(encoding);
    let Operation::RegisterOffset { register, offset, .. } = operations.next().ok()?? else { return None };
    let load = match operations.next().ok()? {
        None => false,
        Some(Operation::Deref { size: 8, .. }) if operations.next().ok()?.is_none() => true,
        Some(_) => return None,
    };
    Place::new(Base::of(register)?, offset, load)
}
