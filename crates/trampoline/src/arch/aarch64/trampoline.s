// The trampolines for aarch64. `Frame` in mod.rs and `Vectors` mirror what is saved here.
//
// Each is entered from a thunk with a key in x17. Any call may lose x16 and x17 to a linker's veneer,
// so those two are ours; every other register is preserved.

// The frame is 512 bytes of vectors, then x0 to x30, then the key.
// The registers are at x17, because a pair's offset cannot reach them from sp.
.macro each_scratch op
    \op x0, x1, [x17, 0]
    \op x2, x3, [x17, 16]
    \op x4, x5, [x17, 32]
    \op x6, x7, [x17, 48]
    \op x8, x9, [x17, 64]
    \op x10, x11, [x17, 80]
    \op x12, x13, [x17, 96]
    \op x14, x15, [x17, 112]
.endm

.macro each_vector op
    \op q0, q1, [sp, 0]
    \op q2, q3, [sp, 32]
    \op q4, q5, [sp, 64]
    \op q6, q7, [sp, 96]
    \op q8, q9, [sp, 128]
    \op q10, q11, [sp, 160]
    \op q12, q13, [sp, 192]
    \op q14, q15, [sp, 224]
    \op q16, q17, [sp, 256]
    \op q18, q19, [sp, 288]
    \op q20, q21, [sp, 320]
    \op q22, q23, [sp, 352]
    \op q24, q25, [sp, 384]
    \op q26, q27, [sp, 416]
    \op q28, q29, [sp, 448]
    \op q30, q31, [sp, 480]
.endm

.macro frame_rules
    .cfi_def_cfa_offset 768
    .cfi_offset x19, -104
    .cfi_offset x30, -16
.endm

// Leaves the address of this thread's variables in x19.
.macro save_all
    sub sp, sp, 768
    .cfi_def_cfa_offset 768
    str x17, [sp, 760]
    add x17, sp, 512
    each_scratch stp
    each_vector stp
    stp xzr, xzr, [x17, 128]
    stp x18, x19, [x17, 144]
    stp x20, x21, [x17, 160]
    stp x22, x23, [x17, 176]
    stp x24, x25, [x17, 192]
    stp x26, x27, [x17, 208]
    stp x28, x29, [x17, 224]
    str x30, [x17, 240]
    frame_rules
    adrp x16, :gottprel:bpfv_local
    ldr x16, [x16, :gottprel_lo12:bpfv_local]
    mrs x19, tpidr_el0
    add x19, x19, x16
.endm

.macro dispatch dispatcher
    add x0, sp, 512
    mov x1, sp
    ldr x2, [x19, 8]
    bl \dispatcher
.endm

.macro restore_scratch
    add x17, sp, 512
    each_scratch ldp
    each_vector ldp
    ldr x18, [x17, 144]
.endm

.macro restore_all
    restore_scratch
    ldr x19, [sp, 664]
    ldr x30, [sp, 752]
    add sp, sp, 768
    .cfi_def_cfa_offset 0
    .cfi_restore x19
    .cfi_restore x30
.endm

// Without a lookup, the key is the site. The dispatcher answers 0 to run the body, 1 to skip it, or a record.
.macro jumped name, lookup
.p2align 6
label \name
    .cfi_startproc
    hint 34                     // bti c
    save_all
    ldr x0, [x19]
    cbz x0, 1f
    bl bpfv_is_nested
    cbz x0, 1f
    mov x0, 0
    b 2f
1:  mov x0, sp
    str x0, [x19]
    ldr x0, [sp, 760]
.ifnb \lookup
    bl \lookup
    cbz x0, 4f
.endif
    mov x3, x0
    dispatch {enter}
4:  str xzr, [x19]
2:  ldr x16, [sp, 760]
.ifb \lookup
    ldr x16, [x16, {site_body}]
.endif
    cmp x0, 1
    b.hi bpfv_call_body
    restore_all
    b.eq 3f
    br x16
3:  ret
    .cfi_endproc
.endm

.section .text.bpfv_trampoline,"ax",@progbits
.p2align 6
label bpfv_trampoline_start

jumped bpfv_enter_padding, {by_padding}
jumped bpfv_enter_hash, {by_hash}
jumped bpfv_enter_dedicated

// Answers whether the frame in x0, which holds the guard, is still live. It is not when a signal
// handler has jumped out of the tracer: then a call arrives from above it, on the same stack.
bpfv_is_nested:
    .cfi_startproc
    cmn x0, 1
    b.eq 3f
    cmp sp, x0
    b.lo 1f
    sub sp, sp, 32
    .cfi_def_cfa_offset 32
    mov x0, 1
    str w0, [sp, 8]
    mov x0, 0
    mov x1, sp
    mov x8, {sys_sigaltstack}
    svc 0
    ldr w0, [sp, 8]
    add sp, sp, 32
    .cfi_def_cfa_offset 0
    and x0, x0, 1
    cbz x0, 3f
1:  adrp x1, {missed}
    ldr x1, [x1, :lo12:{missed}]
2:  ldxr x2, [x1]
    add x2, x2, 1
    stxr w3, x2, [x1]
    cbnz w3, 2b
3:  ret
    .cfi_endproc

// Calls the body in place of the caller, whose return address and x19 are now in the record in x19.
.p2align 6
bpfv_call_body:
    .cfi_startproc
    .cfi_personality 0x9b, .Lpersonality
    frame_rules
    mov x19, x0
    restore_scratch
    add sp, sp, 768
    // This frame has no size, but unwinders tell frames apart by their CFA, so that is sp + 8. When the
    // caller begins with sigreturn's `mov x8, 139` it is sp, where libgcc looks for the signal's frame.
    .cfi_escape 0x0f, 16, 0x8f, 0, 0x83, {caller_address}, 0x06, 0x94, 4, 0x0c, 0x68, 0x11, 0x80, 0xd2, 0x2e, 0x33, 0x24, 0x22
    .cfi_escape 0x16, 31, 2, 0x8f, 0                    // the caller's sp is this sp
    .cfi_escape 0x10, 30, 2, 0x83, {caller_address}     // x30 at x19 + offset
    .cfi_escape 0x10, 19, 2, 0x83, {caller_keep}        // x19 at x19 + offset
    blr x16
label bpfv_body_returned
    mov x17, x19
    ldr x30, [x19, {return_address}]
    ldr x19, [x19, {saved_keep}]
    .cfi_endproc

    .cfi_startproc
    save_all
    ldr x0, [x19]
    cmn x0, 1
    b.eq 1f
    mov x0, sp
    str x0, [x19]
1:  dispatch {leave}
    ldr x0, [x19]
    cmn x0, 1
    b.eq 2f
    str xzr, [x19]
2:  restore_all
    ret
    .cfi_endproc

label bpfv_trampoline_end

.irp name, label, each_scratch, each_vector, frame_rules, save_all, dispatch, restore_scratch, restore_all, jumped
.purgem \name
.endr
.text
