//! A C or C++ file, compiled and loaded into this process.

use std::ffi::CString;
use std::io::Write;
use std::process::Command;
use std::sync::Arc;

use bpfv_symbols::Elf;
use bpfv_trampoline::{Image, Module, Target};

pub struct Library {
    image: Arc<Image>,
    functions: Vec<(String, usize)>,
}

/// Compiles a file of this crate to `name`. `None`, said aloud, if there is no such compiler.
pub fn compile(compiler: &str, source: &str, flags: &[&str], name: &str) -> Option<String> {
    let path = format!("{}/{name}", env!("CARGO_TARGET_TMPDIR"));
    let source = format!("{}/{source}", env!("CARGO_MANIFEST_DIR"));
    let Ok(status) = Command::new(compiler).args(["-O2", "-g", &source, "-o", &path]).args(flags).status()
    else {
        assert!(std::env::var_os("BPFV_REQUIRE_TOOLS").is_none(), "{compiler} is required");
        // The harness would hide what `eprintln!` prints.
        _ = writeln!(std::io::stderr(), "skipped: the tests that need {compiler}");
        return None;
    };
    assert!(status.success());
    Some(path)
}

impl Library {
    pub fn build(compiler: &str, source: &str, flags: &[&str]) -> Option<Self> {
        let name = format!("{}.so", source.rsplit('/').next()?);
        let path =
            compile(compiler, source, &[&["-shared", "-fPIC", "-Wl,-Bsymbolic"], flags].concat(), &name)?;
        // SAFETY: the library is our own, and has no constructors.
        assert!(!unsafe { libc::dlopen(CString::new(&*path).ok()?.as_ptr(), libc::RTLD_NOW) }.is_null());
        let module = Module::all().into_iter().find(|module| module.path().as_os_str() == &*path).unwrap();
        let (elf, bias) = (Elf::open(path.as_ref()).unwrap(), module.bias());
        let symbols = elf.functions();
        let extents =
            symbols.iter().map(|it| bias + it.address as usize..bias + (it.address + it.size) as usize);
        Some(Self {
            // SAFETY: the extents are the symbols', and nothing is ever unloaded.
            image: unsafe { Image::new(module, extents) },
            functions: symbols.iter().map(|it| (it.name.to_owned(), bias + it.address as usize)).collect(),
        })
    }

    /// The functions whose names begin with `prefix`.
    pub fn targets(&self, prefix: &str) -> Vec<Target> {
        let chosen =
            self.functions.iter().filter(|(name, _)| name.starts_with(prefix) && !name.contains('.'));
        // SAFETY: they are ordinary functions.
        chosen.map(|&(_, address)| Target::new(unsafe { self.image.function(address) }.unwrap(), 0)).collect()
    }

    /// Calls the function `name`, which takes and returns a `long`.
    pub fn call(&self, name: &str, argument: u64) -> u64 {
        let address = self.functions.iter().find(|function| function.0 == name).unwrap().1;
        // SAFETY: the libraries' entry points all have this type.
        unsafe { std::mem::transmute::<usize, extern "C" fn(u64) -> u64>(address)(argument) }
    }
}
