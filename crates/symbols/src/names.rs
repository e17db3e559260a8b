//! Symbol names as their authors wrote them.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

/// A Rust or C++ name, demangled; any other name as it is.
pub fn demangle(name: &str) -> Cow<'_, str> {
    demangle_with(name, &DemangleOptions::new())
}

/// The same, without the parameters and the return type of a C++ function.
pub fn demangle_without_parameters(name: &str) -> Cow<'_, str> {
    demangle_with(name, &DemangleOptions::new().no_params().no_return_type())
}

fn demangle_with<'a>(name: &'a str, options: &DemangleOptions) -> Cow<'a, str> {
    let cpp = || cpp_demangle::Symbol::new(name).ok()?.demangle_with_options(options).ok();
    let demangled = match rustc_demangle::try_demangle(name) {
        _ if !name.starts_with("_Z") && !name.starts_with("_R") => None,
        Ok(rust) => Some(format!("{rust:#}")),
        Err(_) => cpp(),
    };
    demangled.map_or(name.into(), Cow::Owned)
}

/// Whether rustc mangled the name, so that the function follows Rust's own calling convention.
pub(crate) fn is_rust(name: &str) -> bool {
    (name.starts_with("_Z") || name.starts_with("_R")) && rustc_demangle::try_demangle(name).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_language_reads_as_its_source() {
        assert_eq!(demangle("_ZN3geo4areaEii"), "geo::area(int, int)");
        assert_eq!(demangle_without_parameters("_ZN3geo4areaEii"), "geo::area");
        assert_eq!(demangle("_ZN3app4work17h0123456789abcdefE"), "app::work");
        // A C name can also be a valid mangled type.
        assert_eq!(demangle("f"), "f");
    }
}
