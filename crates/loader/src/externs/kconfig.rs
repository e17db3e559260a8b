//! The value of a `__kconfig` variable on one kernel.

use bpfv_btf::Type;

use crate::globals::{encode_integer, parse_integer};
use crate::{Environment, Error};

/// The bytes that the start of the variable's value gets; the rest stays zero.
pub fn value(variable: Type, weak: bool, kernel: &Environment) -> Result<Vec<u8>, Error> {
    let name = variable.name();
    let text = match name {
        "LINUX_KERNEL_VERSION" => Some(kernel.version.code().to_string()),
        "LINUX_HAS_BPF_COOKIE" => {
            Some(u8::from(kernel.has_function("bpf_get_attach_cookie_trace")).to_string())
        }
        "LINUX_HAS_SYSCALL_WRAPPER" => Some(u8::from(has_syscall_wrapper(kernel)).to_string()),
        _ => kernel.config.get(name).map(str::to_owned),
    };
    match text {
        Some(text) => encode(variable.target().skip_modifiers(), &text).ok_or_else(|| {
            Error::Missing(format!("this kernel's {name}={text} does not fit the variable's type"))
        }),
        None if weak => Ok(Vec::new()),
        None => Err(Error::Missing(format!(
            "{name} is not set in this kernel; declare it __weak to read it as 0"
        ))),
    }
}

fn has_syscall_wrapper(kernel: &Environment) -> bool {
    ["__x64_sys_bpf", "__arm64_sys_bpf", "__s390x_sys_bpf", "__riscv_sys_bpf"]
        .iter()
        .any(|it| kernel.has_function(it))
}

fn encode(ty: Type, text: &str) -> Option<Vec<u8>> {
    let size = ty.size()? as usize;
    if let Some(quoted) = text.strip_prefix('"') {
        let string = quoted.strip_suffix('"').filter(|_| ty.array().is_some())?;
        return Some(string.bytes().take(size.checked_sub(1)?).collect());
    }
    let is_bool = ty.int().is_some_and(|int| int.is_bool);
    let number = match ["n", "y", "m"].iter().position(|state| text.eq_ignore_ascii_case(state)) {
        // `enum libbpf_tristate` numbers the three states in this order.
        Some(state) if is_bool || ty.is_enum() => state as i128,
        Some(_) if size == 1 => text.as_bytes()[0].to_ascii_lowercase().into(),
        Some(_) => return None,
        None => parse_integer(text)?,
    };
    Some(
        encode_integer(number, ty, 8 * u32::try_from(size).ok().filter(|&size| size <= 8)?)?.to_le_bytes()
            [..size]
            .to_vec(),
    )
}
