// Saving and restoring the vector registers, whichever the processor has.

.section .rodata.bpfv_trampoline,"a",@progbits
.p2align 5
.Lupper_half:
    .quad 0, 0, -1, -1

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
71:
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    movaps [rsp + 32 * \n], xmm\n
.endr
    mov byte ptr [rbp - 120], 2
    jb 79b
    sub rsp, 2112
.irp n, 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
    vmovaps [rsp + 64 * \n], zmm\n
.endr
.irp n, 0,1,2,3,4,5,6,7
    kmovq [rsp + 2048 + 8 * \n], k\n
.endr
    vporq zmm16, zmm0, zmm1
.irp pair, "zmm2, zmm3", "zmm4, zmm5", "zmm6, zmm7", "zmm8, zmm9", "zmm10, zmm11", "zmm12, zmm13", "zmm14, zmm15"
    vpternlogq zmm16, \pair, 0xfe                       // or
.endr
    vptestmq k0, zmm16, zmm16
    kmovw eax, k0
    mov byte ptr [rbp - 120], 3
    test al, 0xfc
    jz 72f
    mov byte ptr [rbp - 120], 4
.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
    vmovaps [rsp + 64 * \n], zmm\n
.endr
72:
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
