//! Linux's eBPF verifier, an interpreter, a JIT and a tracer, without root or a kernel.
