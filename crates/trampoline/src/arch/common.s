// What the trampolines of both processors begin with.

// `Local` in thread.rs.
.section .tbss.bpfv_local,"awT",@nobits
.globl bpfv_local
.hidden bpfv_local
.p2align 4
bpfv_local:
    .zero 16

.section .data.rel.ro.bpfv_trampoline,"aw",@progbits
.p2align 3
.Lpersonality:
    .quad {personality}

.macro label name
.globl \name
.hidden \name
\name:
.endm
