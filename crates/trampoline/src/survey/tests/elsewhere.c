// Evidence that lies outside the function that it is against, for x86_64. The names of those begin with "bad".
// There is none against those that begin with "good".
#define BARE(name, code) __asm__(".text\n.type " #name ", @function\n" #name ":\n" code "\n.size " #name ", . - " #name);
#define DESCRIBED(name, code) BARE(name, ".cfi_startproc\n" code "\n.cfi_endproc")
#define LEAF(name) DESCRIBED(name, "lea 1(%rdi), %rax; nopl 0x100(%rax); nopl 0x100(%rax); ret")
#define DATA(code) __asm__(".data\n.balign 8\n" code "\n.zero 64");

// Ways from an address to a read.
LEAF(bad_at_once) DESCRIBED(at_once, "mov bad_at_once(%rip), %eax; ret")
LEAF(bad_written) DESCRIBED(written, "movl $1, bad_written(%rip); ret")
LEAF(bad_by_vector) DESCRIBED(by_vector, "vmovdqu bad_by_vector(%rip), %ymm0; ret")
LEAF(bad_copy) DESCRIBED(copy, "lea bad_copy(%rip), %rax; mov %rax, %rcx; xor %eax, %eax; mov (%rcx), %eax; ret")
LEAF(bad_string) DESCRIBED(string, "lea bad_string(%rip), %rsi; rep movsb; ret")
LEAF(bad_index) DESCRIBED(index, "lea bad_index(%rip), %rax; mov (%rdi,%rax), %eax; ret")
LEAF(bad_branch) DESCRIBED(branch, "lea bad_branch(%rip), %rax; jz 1f; ret; 1: mov (%rax), %eax; ret")
LEAF(bad_spill) DESCRIBED(spill, "lea bad_spill(%rip), %rax; push %rax; pop %rcx; mov (%rcx), %eax; ret")
LEAF(bad_kept) DESCRIBED(kept, "push %rbx; lea bad_kept(%rip), %rbx; call decoy; mov (%rbx), %eax; pop %rbx; ret")
LEAF(decoy) LEAF(bad_beyond)
DESCRIBED(beyond, "lea decoy(%rip), %rax; add $(bad_beyond - decoy), %rax; mov (%rax), %eax; ret")
LEAF(bad_before) LEAF(later)
DESCRIBED(before, "lea later(%rip), %rax; sub $(later - bad_before), %rax; mov (%rax), %eax; ret")

// A copy in the frame is lost where a string instruction overwrites it, and only there.
#define AFTER_COPY(name, offset) LEAF(name) DESCRIBED(name##_user, "lea " #name "(%rip), %rax; mov %rax, " #offset "(%rsp);" \
    "lea -32(%rsp), %rdi; mov $2, %ecx; rep movsq; mov " #offset "(%rsp), %rax; mov (%rax), %eax; ret")
AFTER_COPY(bad_below, -40) AFTER_COPY(good_first, -32) AFTER_COPY(good_last, -24) AFTER_COPY(bad_above, -16)

// Evidence on paths apart from the one that reads: the ends of what is read, a length, and the frame at a table.
#define FRAMED(name, code) DESCRIBED(name, "sub $24, %rsp; .cfi_adjust_cfa_offset 24;" code "; ret")
LEAF(spanned) LEAF(bad_in_span) LEAF(span_end)
FRAMED(relates, "jz 1f; lea spanned(%rip), %rax; mov %rax, %rsi; jmp reads; 1: lea spanned(%rip), %rax;"
    "lea span_end(%rip), %rcx; sub %rax, %rcx")
LEAF(counted) LEAF(bad_in_count)
FRAMED(counts, "jz 1f; lea counted(%rip), %rax; mov (%rax,%rcx), %eax; ret; 1: cmp $24, %rcx")
LEAF(bad_in_case)
BARE(has_cases, "jmp *%rdi; lea bad_in_case(%rip), %rax; mov %rax, 8(%rsp); mov 8(%rsp), %rcx; mov (%rcx), %eax; ret")
LEAF(bad_by_alias)
FRAMED(aliases, "lea 8(%rsp), %rdx; jz 1f; ret; 1: lea bad_by_alias(%rip), %rax; mov %rax, 16(%rsp); xor %eax, %eax;"
    "jz 2f; ret; 2: mov 8(%rdx), %rcx; mov (%rcx), %eax")

// Through arguments.
DESCRIBED(reads, "mov (%rsi), %eax; ret") DESCRIBED(passes, "mov %rdi, %rsi; jmp reads")
LEAF(bad_argument) DESCRIBED(argument, "lea bad_argument(%rip), %rdi; call passes; ret")
LEAF(good_argument) DESCRIBED(ignored, "lea good_argument(%rip), %rdi; call reads; ret")
LEAF(bad_tail) DESCRIBED(tail, "lea bad_tail(%rip), %rdi; jz passes; ret")
LEAF(bad_run_on) DESCRIBED(run_on, "lea bad_run_on(%rip), %rdi") DESCRIBED(run_into, "mov (%rdi), %eax; ret")
LEAF(bad_import) DESCRIBED(import, "lea bad_import(%rip), %rsi; call *memcpy@GOTPCREL(%rip); ret")
LEAF(bad_held) DESCRIBED(held, "lea bad_held(%rip), %rsi; mov memcpy@GOTPCREL(%rip), %rax; call *%rax; ret")
DESCRIBED(afar, "mov puts@GOTPCREL(%rip), %rax; mov (%rax), %eax; ret")

// Through data. The variable is loaded before it is seen to be stored in.
LEAF(bad_pointer) DATA("pointer: .quad bad_pointer") DESCRIBED(by_pointer, "mov pointer(%rip), %rax; mov (%rax), %eax; ret")
LEAF(bad_member) DATA("outer: .quad inner; inner: .zero 4096; .quad bad_member")
DESCRIBED(member, "lea outer(%rip), %rax; mov (%rax), %rax; mov 4096(%rax), %rax; mov (%rax), %eax; ret")
LEAF(bad_variable) DATA("variable: .quad 0") DESCRIBED(loads, "mov variable(%rip), %rax; mov (%rax), %eax; ret")
DESCRIBED(stores, "lea bad_variable(%rip), %rax; mov %rax, variable(%rip); ret")
LEAF(bad_labelled) DESCRIBED(labels, "lea bad_labelled+4(%rip), %rax; ret")

// Jumps with a frame, near and far, and a landing in an entry.
DESCRIBED(framed, "push %rax; .cfi_adjust_cfa_offset 8; jmp bad_part") DESCRIBED(lands, "jmp later+4")
__asm__(".text\n.fill 256, 1, 0xcc");
DESCRIBED(bad_part, "jmp bad_next_part") DESCRIBED(between, "ret") DESCRIBED(bad_next_part, "ud2")
BARE(falls, "push %rax") DESCRIBED(bad_fallen_into, "ud2")
BARE(ends, "push %rax") DESCRIBED(called, "ret") DESCRIBED(calls, "call called; ret")

// The red zone, up to where the stack pointer has passed it.
DESCRIBED(keeps, "mov %rdi, -64(%rsp); call bad_near; mov -64(%rsp), %rax; ret")
DESCRIBED(bad_near, "call bad_nested; ret") DESCRIBED(bad_nested, "sub $128, %rsp; call far; add $128, %rsp; ret") LEAF(far)

// Conventions, and a callee that moves the stack.
DESCRIBED(changes, "mov %rdi, %rbx; ret") DESCRIBED(bad_caller, "call changes; ret")
DESCRIBED(bad_far_caller, "call bad_caller; ret") DESCRIBED(saves, "push %rbx; call bad_caller; pop %rbx; ret")
DESCRIBED(bad_user, "mov %r12, %rdi; call far; ret")
BARE(switches, "mov %rdi, %rsp; ret") BARE(bad_misled, "call switches; ret") BARE(bad_far_misled, "call bad_misled; ret")
DESCRIBED(starts_thread, "mov $56, %eax; syscall; call *%rdx; ret")

// Generated code stands in for this. Some is longer than its unwind entry.
FRAMED(host, ".fill 200, 1, 0x90") BARE(after_host, ".fill 400, 1, 0xcc")

// A link writes an index before it.
__asm__(".text\n.balign 64\n.fill 8, 1, 0x90");
DESCRIBED(padded, ".byte 0x0f, 0x1f, 0x44, 0, 0; ret")

// Without the start-up files, the label lies well past the last function.
LEAF(bad_last) DESCRIBED(last, "lea 1f(%rip), %rax; mov (bad_last - 1f)(%rax), %eax; ret")
__asm__(".text\n.fill 128, 1, 0xcc\n1: .byte 0xcc");
