// The trampolines for x86_64. `Frame` in mod.rs mirrors what `save_general` pushes.
//
// Each is entered with a key on top of the traced function's return address. The unwind rules leave
// the key out, so that the trampoline looks as if the traced function's caller had called it.

.section .tbss.bpfv_local,"awT",@nobits
.globl bpfv_local
.hidden bpfv_local
.p2align 4
bpfv_local:
    .zero 16

.macro label name
.globl \name
.hidden \name
\name:
.endm

.macro save_general
    push rbp
    .cfi_def_cfa_offset 24
    .cfi_offset rbp, -24
    mov rbp, rsp
    .cfi_def_cfa_register rbp
    push rbx
    .cfi_offset rbx, -32
.irp reg, r15, r14, r13, r12, r11, r10, rax, r9, r8, rcx, rdx, rsi, rdi
    push \reg
.endr
    .cfi_remember_state
.endm

.macro restore_scratch
    .set .Lslot, -112
.irp reg, rdi, rsi, rdx, rcx, r8, r9, rax, r10, r11
    mov \reg, [rbp + .Lslot]
    .set .Lslot, .Lslot + 8
.endr
.endm

.macro restore_general
    restore_scratch
    mov rbx, [rbp - 8]
    .cfi_restore rbx
    leave
    .cfi_def_cfa rsp, 16
    .cfi_restore rbp
.endm

// Vector register n is kept at rsi + 32 n, and [rbp - 120] says how to put them back. Upper halves that
// were all zero are not loaded again: that would slow the program's SSE code on many processors.
.macro save_vectors
    sub rsp, 520
    and rsp, -64
    mov rsi, rsp
    cmp byte ptr [rip + {vector_level}], {avx}
    jne 71f
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovaps [rsp + 32 * \n], ymm\n
.endr
.irp n, 4,8,12
    vorps ymm0, ymm0, ymm\n
.endr
.irp n, 5,9,13
    vorps ymm1, ymm1, ymm\n
.endr
.irp n, 6,10,14
    vorps ymm2, ymm2, ymm\n
.endr
.irp n, 7,11,15
    vorps ymm3, ymm3, ymm\n
.endr
    vorps ymm0, ymm0, ymm1
    vorps ymm2, ymm2, ymm3
    vorps ymm0, ymm0, ymm2
    vptest ymm0, [rip + .Lupper_half]
    setnz byte ptr [rbp - 120]
    vzeroupper
79:
.endm

// [rbp - 120]: 0 AVX with zero upper halves, 1 AVX, 2 SSE, 3 AVX-512 with zero upper parts, 4 AVX-512.
.macro restore_vectors
    cmp byte ptr [rbp - 120], 1
    jae 81f
80:
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovaps xmm\n, [rsp + 32 * \n]
.endr
89:
.endm

// The rarer ways of both, out of line: they follow a trampoline's last instruction.
.macro other_vectors
    .cfi_restore_state
71:
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    movaps [rsp + 32 * \n], xmm\n
.endr
    mov byte ptr [rbp - 120], 2
    jb 79b
    sub rsp, 2112
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    vmovaps [rsp + 64 * \n], zmm\n
.endr
.irp n, 0,1,2,3,4,5,6,7
    kmovq [rsp + 2048 + 8 * \n], k\n
.endr
.irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vporq zmm0, zmm0, zmm\n
.endr
    vptestmq k0, zmm0, zmm0
    kmovw eax, k0
    test al, 0xfc
    setnz al
    add al, 3
    mov [rbp - 120], al
    vzeroupper
    jmp 79b
81:
    ja 82f
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovaps ymm\n, [rsp + 32 * \n]
.endr
    jmp 89b
82:
    cmp byte ptr [rbp - 120], 3
    jae 83f
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    movaps xmm\n, [rsp + 32 * \n]
.endr
    jmp 89b
83:
.irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    vmovaps zmm\n, [rsp + 64 * \n]
.endr
.irp n, 0,1,2,3,4,5,6,7
    kmovq k\n, [rsp + 2048 + 8 * \n]
.endr
    ja 84f
    add rsp, 2112
    jmp 80b
84:
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovaps zmm\n, [rsp + 64 * \n]
.endr
    jmp 89b
.endm

// Runs `dispatcher` unless this thread is inside the tracer already. Leaves its answer in rax.
.macro guarded dispatcher
    mov rbx, [rip + bpfv_local@GOTTPOFF]
    cmp qword ptr fs:[rbx], 0
    jne 62f
61:
    mov fs:[rbx], rbp
    save_vectors
    lea rdi, [rbp - 112]
    mov rdx, fs:[rbx + 8]
    call \dispatcher
    restore_vectors
    mov qword ptr fs:[rbx], 0
69:
.endm

.macro guarded_out_of_line
    other_vectors
62:
    call bpfv_is_nested
    jnc 61b
    xor eax, eax
    jmp 69b
.endm

// Reached by a call in the switch. The key is that call's return address, which is the body.
.macro called name, dispatcher
.p2align 6
label \name
    .cfi_startproc
    .cfi_def_cfa_offset 16
    endbr64
    save_general
    guarded \dispatcher
    restore_general
    ret
    guarded_out_of_line
    .cfi_endproc
.endm

// Reached from a thunk. The dispatcher answers 0 to run the body, 1 to skip it, or a record.
.macro jumped name, dispatcher, dedicated=0
.p2align 6
label \name
    .cfi_startproc
    .cfi_def_cfa_offset 16
    endbr64
    save_general
    guarded \dispatcher
.if \dedicated
    mov rcx, [rbp + 8]
    mov rcx, [rcx + {site_body}]
    mov [rbp + 8], rcx
.endif
    cmp rax, 1
    ja bpfv_call_body
    restore_general
    lea rsp, [rsp + 8]
    .cfi_def_cfa_offset 8
    je 1f
    jmp [rsp - 8]
1:  ret
    guarded_out_of_line
    .cfi_endproc
.endm

.section .rodata.bpfv_trampoline,"a",@progbits
.p2align 5
.Lupper_half:
    .quad 0, 0, -1, -1

.section .data.rel.ro.bpfv_trampoline,"aw",@progbits
.p2align 3
.Lpersonality:
    .quad {personality}

.section .text.bpfv_trampoline,"ax",@progbits
.p2align 6
label bpfv_trampoline_start

called bpfv_call_padding, {enter_padding_only}
called bpfv_call_hash, {enter_hash_only}
jumped bpfv_enter_padding, {enter_padding}
jumped bpfv_enter_hash, {enter_hash}
jumped bpfv_enter_dedicated, {enter_dedicated}, 1

// Sets the carry flag if the frame that holds the guard is still live. It is not when a signal
// handler has jumped out of the tracer: then a call arrives from above it, on the same stack.
bpfv_is_nested:
    .cfi_startproc
    mov rcx, fs:[rbx]
    cmp rcx, -1
    je 2f
    cmp rbp, rcx
    jb 1f
    mov eax, {sys_sigaltstack}
    xor edi, edi
    lea rsi, [rsp - 24]
    mov dword ptr [rsi + 8], 1
    syscall
    test byte ptr [rsi + 8], 1
    jnz 1f
    ret
1:  mov rcx, [rip + {missed}]
    lock inc qword ptr [rcx]
2:  stc
    ret
    .cfi_endproc

// Calls the body in place of the caller, whose return address and rbx are now in the record in rbx.
.p2align 6
bpfv_call_body:
    .cfi_startproc
    .cfi_personality 0x9b, .Lpersonality
    .cfi_def_cfa rbp, 24
    .cfi_offset rbp, -24
    .cfi_offset rbx, -32
    mov rbx, rax
    restore_scratch
    leave
    .cfi_def_cfa rsp, 16
    .cfi_restore rbp
    lea rsp, [rsp + 16]
    // This frame has no size, but unwinders tell frames apart by their CFA.
    .cfi_def_cfa_offset 8
    .cfi_escape 0x14, 7, 1                              // rsp = CFA - 8
    .cfi_escape 0x10, 16, 2, 0x73, {caller_address}     // rip at rbx + offset
    .cfi_escape 0x10, 3, 2, 0x73, {caller_keep}         // rbx at rbx + offset
    call [rsp - 16]
label bpfv_body_returned
    push [rbx + {return_address}]
    .cfi_def_cfa_offset 16
    push rbx
    .cfi_def_cfa_offset 24
    mov rbx, [rbx + {saved_keep}]
    .cfi_endproc

    .cfi_startproc
    .cfi_def_cfa_offset 16
    save_general
    mov rbx, [rip + bpfv_local@GOTTPOFF]
    cmp qword ptr fs:[rbx], -1
    je 1f
    mov fs:[rbx], rbp
1:  save_vectors
    lea rdi, [rbp - 112]
    mov rdx, fs:[rbx + 8]
    call {leave}
    restore_vectors
    cmp qword ptr fs:[rbx], -1
    je 2f
    mov qword ptr fs:[rbx], 0
2:  restore_general
    lea rsp, [rsp + 8]
    .cfi_def_cfa_offset 8
    ret
    other_vectors
    .cfi_endproc

label bpfv_trampoline_end

.irp name, label, save_general, restore_scratch, restore_general, save_vectors, restore_vectors, other_vectors, guarded, guarded_out_of_line, called, jumped
.purgem \name
.endr
.text
