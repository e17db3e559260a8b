//! Functions that an object only declares, and its application generates and appends.

use std::collections::BTreeMap;
use std::sync::Arc;

use bpfv_abi::{FuncInfo, LineInfo, Program};
use bpfv_btf::{Btf, BtfBuilder, Linkage, TypeId};
use bpfv_isa::{Insn, opcode};

use crate::error::Error;

/// Stand-ins that do nothing but return a number.
#[derive(Default)]
pub struct Supplied(BTreeMap<String, (i32, TypeId)>);

impl Supplied {
    /// Also gives the object's types with those of the functions, if that differs.
    pub fn new(
        functions: &BTreeMap<String, i32>,
        btf: Option<&Btf>,
    ) -> Result<(Supplied, Option<Btf>), Error> {
        let mut builder = btf.filter(|_| !functions.is_empty()).map(|btf| {
            let mut builder = BtfBuilder::amending(btf);
            let int = builder.int("int", 4, true);
            let prototype = builder.prototype(int, &[]);
            (builder, prototype)
        });
        let declare = |(name, &result): (&String, &i32)| {
            let id = builder.as_mut().map(|(builder, it)| builder.function(name, *it, Linkage::Static));
            (name.clone(), (result, id.unwrap_or_default()))
        };
        let supplied = Supplied(functions.iter().map(declare).collect());
        Ok((supplied, builder.map(|(builder, _)| builder.build()).transpose()?))
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// Appends the functions that `calls` name, and returns where each starts.
    pub fn append<'a>(&self, program: &mut Program, calls: &[(u32, &'a str)]) -> Vec<(u32, &'a str)> {
        let mut starts: Vec<(u32, &str)> = Vec::new();
        let mut known = BTreeMap::new();
        for &(call, name) in calls {
            let start = *known.entry(name).or_insert_with(|| {
                let (start, (result, type_id)) = (program.insns.len() as u32, self.0[name]);
                Arc::make_mut(&mut program.insns).extend([
                    Insn::new(opcode::ALU64 | opcode::MOV, 0, 0, 0, result),
                    Insn::new(opcode::JMP | opcode::EXIT, 0, 0, 0, 0),
                ]);
                if !program.func_info.is_empty() {
                    program.func_info.push(FuncInfo { insn: start, type_id });
                }
                // The kernel wants a line for each function. That of its first call will do.
                let line = program.line_info.iter().rfind(|it| it.insn <= call).copied();
                Arc::make_mut(&mut program.line_info)
                    .extend(line.map(|line| LineInfo { insn: start, ..line }));
                starts.push((start, name));
                start
            });
            Arc::make_mut(&mut program.insns)[call as usize].imm = (start - call - 1) as i32;
        }
        starts
    }
}
