//! How the JIT's compile time grows with a program's size.

use anyhow::Result;
use bpfv_interp::Interpreter;
use bpfv_isa::{Insn, assemble};
use bpfv_jit::Jit;
use bpfv_runtime::Bytecode;
use bpfv_runtime::engine::Engine;

use super::race::{Contender, race, report};

/// Each shape is a piece that is repeated to make up the size.
const SHAPES: [(&str, &str); 3] = [
    ("straight", "r3 = r1; r3 += 8; r4 = *(u32 *)(r3 + 0); r0 += r4; w0 %= 1000003; *(u64 *)(r10 - 8) = r0"),
    ("branches", "r4 = *(u8 *)(r1 + 0); if r4 > 9 goto +3; r0 += r4; if r0 & 1 goto +1; r0 /= r4; r0 ^= r2"),
    ("nested loops", "r3 = 0; r4 = 0; r0 += r4; r4 += 1; if r4 < 9 goto -3; r3 += 1; if r3 != r2 goto -6"),
];
const SIZES: [(&str, usize); 2] = [("10,000", 10_000), ("100,000", 100_000)];

pub fn run() -> Result<()> {
    let mut rows = Vec::new();
    for (shape, piece) in SHAPES {
        let (piece, ends) = (assemble(piece)?, assemble("r0 = 0; exit")?);
        let mut contenders = Vec::new();
        for (name, size) in SIZES {
            let body = piece.repeat(size / piece.len());
            let insns: Vec<Insn> = [&ends[..1], &body, &ends[1..]].concat();
            let program = Bytecode::new(&insns, &Interpreter)?;
            // Every contender compiles the same number of instructions in all.
            let work =
                move || (0..SIZES[1].1 / size).all(|_| Jit::new().compile(program.code()).is_ok()).into();
            contenders.push(Contender::once(name, work));
        }
        rows.push((shape.to_owned(), race(contenders).per(SIZES[1].1)));
    }
    report("Compile time for each instruction, by the program's size", &rows, &[(SIZES[0].0, SIZES[1].0)]);
    Ok(())
}
