//! Symbols that look like functions but would break under a hook.

use bpfv_symbols::Symbol;

/// Whether it is no function at all, and so never worth a mention.
pub(super) fn is_fragment(symbol: &Symbol<'_>) -> bool {
    const ENTERED_WITHOUT_A_CALL: [&str; 5] =
        ["_start", "__restore_rt", "__start_context", "__startcontext", "thread_start"];
    const OWN_CONVENTIONS: [&str; 9] = [
        "__x86_",
        "__x86.",
        "__llvm_retpoline",
        "OUTLINED_FUNCTION_",
        "__morestack",
        "_dl_runtime_",
        "__fentry__",
        "__erratum_",
        "__AArch64",
    ];
    let name = symbol.name;
    symbol.size == 0
        || name.split('.').skip(1).any(|suffix| suffix == "cold")
        || ENTERED_WITHOUT_A_CALL.contains(&name)
        || OWN_CONVENTIONS.iter().any(|prefix| name.starts_with(prefix))
}

/// Why a function cannot be traced, if there is a reason that its name gives away.
pub(super) fn objection(symbol: &Symbol<'_>, hooks_return: bool) -> Option<&'static str> {
    const LEAVE_STRANGELY: [&str; 14] = [
        "setjmp",
        "sigsetjmp",
        "longjmp",
        "siglongjmp",
        "longjmp_chk",
        "longjmp_cancel",
        "getcontext",
        "setcontext",
        "swapcontext",
        "vfork",
        "clone",
        "clone3",
        "jump_fcontext",
        "ontop_fcontext",
    ];
    const READ_THEIR_CALLER: [&str; 11] = [
        "dlopen",
        "dlmopen",
        "dlsym",
        "dlvsym",
        "mcount",
        "uw_init_context_1",
        "Unwind_RaiseException",
        "Unwind_Resume",
        "Unwind_Resume_or_Rethrow",
        "Unwind_ForcedUnwind",
        "unw_getcontext",
    ];
    let prefixes = ["GI_", "libc_", "interceptor_"];
    let bare = prefixes.iter().fold(symbol.name.trim_start_matches('_'), |name, prefix| {
        name.strip_prefix(prefix).unwrap_or(name).trim_start_matches('_')
    });
    match () {
        () if symbol.is_indirect => Some("its code is chosen at load time"),
        () if hooks_return && LEAVE_STRANGELY.contains(&bare) => {
            Some("it does not return once, to its caller")
        }
        () if hooks_return && READ_THEIR_CALLER.contains(&bare) => Some("it depends on its return address"),
        () => None,
    }
}
