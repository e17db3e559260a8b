//! Indices, sizes and results whose range is not what it has to be, and the checks that missed them.

use bpfv_abi::Home;
use bpfv_isa::{AluOp, Cond, Op, Reg, Width};

use super::Anchor;
use super::case::Case;
use super::flow::{History, Link, Test, spread};
use super::path::{VersionIdx, access};
use super::words::{bytes, may_be, range};
use crate::state::{Kind, Value};
use crate::target::limits::STACK_BYTES;

/// Why a check that the source has did not bound the value.
enum Miss {
    /// It was made on another load of the same memory.
    LoadedAgain,
    /// It was made on a copy or on a value computed from it.
    OnCopy,
}

impl Case<'_, '_> {
    /// Tells where a number came from and what was learnt of it, and advises if a check missed it.
    pub fn trace_number(&mut self, history: &History, noun: &str) -> Option<()> {
        if let Some((anchor, how)) = self.origin(history) {
            let (origin, name) =
                (self.value_at(history, history.origin()), self.name(history, history.origin(), noun));
            let range =
                if origin.as_const().is_some() { String::new() } else { format!(" and {}", may_be(origin)) };
            self.note_on(anchor, format!("{name} {how}{range}"));
        }
        let newest = self.value_at(history, 0);
        let path = self.path;
        let span = |stage: usize| spread(path.value(history.0[stage].version));
        let tells = |stage: usize| range(path.value(history.0[stage].version)) != range(&Value::unknown());
        let is_test = |stage: usize| {
            history.0[stage].link == Link::Test && span(stage) < span(stage + 1) && tells(stage)
        };
        let checked = (0..history.origin()).find(|&stage| is_test(stage));
        if let Some(stage) = checked {
            let (name, value) = (self.name(history, stage, noun), self.value_at(history, stage));
            let text = match value.bounds.smin() < 0 && self.is_signed_test(history.0[stage].made) {
                true => format!("this test is signed, so {name} may still be negative"),
                false => format!("after this test, {name} {}", may_be(value)),
            };
            self.note(history.0[stage].made?, text);
        }
        let wraps = |&stage: &usize| {
            matches!(history.0[stage].link, Link::Arithmetic(_) | Link::Resize)
                && span(stage + 1) < 1 << 31
                && (span(stage) >= 1 << 31
                    || self.value_at(history, stage).bounds.smin() < 0
                        && self.value_at(history, stage + 1).bounds.smin() >= 0)
        };
        if let Some(stage) = (0..checked.unwrap_or(history.origin())).find(wraps) {
            let text = format!("after this arithmetic, it {}", may_be(self.value_at(history, stage)));
            return self.note(history.0[stage].made?, text);
        }
        let is_wild = spread(newest) > u16::MAX.into() || checked.is_none();
        let (test, miss) = self.missed_check(history).filter(|_| is_wild && newest.as_const().is_none())?;
        match miss {
            Miss::LoadedAgain => {
                self.note(test.step, "this checks an earlier load; the memory may have changed since");
                self.help(
                    "copy the value to a local variable, check the local and use the local; if the \
                     compiler still loads it twice, put barrier_var() on the local before the check",
                )
            }
            Miss::OnCopy => {
                self.note(
                    test.step,
                    "this checks a copy or a derived value, which does not bound the one in use",
                );
                self.help(
                    "check the very value that is used: keep it in an unsigned 64-bit variable and put \
                     barrier_var() on it before the check and after, or mask it with `&` just before the use",
                )
            }
        }
    }

    fn is_signed_test(&self, step: Option<usize>) -> bool {
        matches!(
            self.path.op(step),
            Some(Op::Branch { cond: Cond::SGt | Cond::SGe | Cond::SLt | Cond::SLe, .. })
        )
    }

    /// A comparison of size that looks meant for this value, but taught nothing about it.
    fn missed_check(&self, history: &History) -> Option<(Test, Miss)> {
        let (path, root) = (self.path, history.root());
        let taught =
            |test: &Test| history.0.iter().any(|it| it.link == Link::Test && it.made == Some(test.step));
        let is_order = |test: &Test| !matches!(test.cond, Cond::Eq | Cond::Ne | Cond::Set);
        path.tests().filter(is_order).find_map(|test| {
            let is_whole = taught(&test) && test.width == Width::W64;
            test.operands().filter(|&it| !is_whole && path.value(it).as_const().is_none()).find_map(
                |operand| match path.history(operand, test.step).root() {
                    other if other != root && path.are_loads_of_one_place(other, root) => {
                        Some((test, Miss::LoadedAgain))
                    }
                    other if other == root && !history.0.iter().any(|it| it.version == operand) => {
                        (!taught(&test)).then_some((test, Miss::OnCopy))
                    }
                    _ => None,
                },
            )
        })
    }

    /// The number with the widest range among those that were added to a pointer, and its stage.
    pub fn addend(&self, pointer: &History) -> Option<(usize, History)> {
        let addends = pointer.0.iter().enumerate().rev().filter_map(|(index, stage)| match stage.link {
            Link::Arithmetic(Some(other)) if self.path.value(other).is_scalar() => {
                Some((index, other, stage.made?))
            }
            _ => None,
        });
        let (index, other, step) = addends.max_by_key(|&(_, other, _)| spread(self.path.value(other)))?;
        Some((index, self.path.history(other, step)))
    }

    /// A number that is too wild even to be added to a pointer.
    pub fn wild_step(&mut self) -> Option<()> {
        let step = self.failing()?;
        let Op::Alu { dst, src: bpfv_isa::Operand::Reg(src), .. } = step.op? else { return None };
        let index = self.history_of(if self.path.value(step.reg(dst)).is_scalar() { dst } else { src })?;
        self.label(format!("the offset that is added to the pointer {}", may_be(self.value_at(&index, 0))));
        self.trace_number(&index, "the index")
    }

    pub fn wild_index(&mut self, reg: Reg) -> Option<()> {
        let pointer = self.history_of(reg)?;
        let value = self.value_at(&pointer, 0);
        self.label(format!("the offset into {} may be {}", self.memory(value, 0), range(value)));
        let (_, index) = self.addend(&pointer)?;
        self.trace_number(&index, "the index")
    }

    /// The variable length that a call was given with the buffer in `reg`, if it can be `size`.
    pub fn length_of(&self, reg: Reg, size: i32) -> Option<History> {
        let is_call = matches!(self.failing()?.op?, Op::Call(_));
        let length = self.history_of(Reg::new(reg.number() + 1).filter(|_| is_call)?)?;
        let value = self.value_at(&length, 0);
        (value.is_scalar() && value.as_const().is_none() && value.bounds.umax() == size as u64)
            .then_some(length)
    }

    pub fn outside_object(&mut self, limit: u32, size: i32) -> Option<()> {
        let reg = self.culprit()?;
        let pointer = self.history_of(reg)?;
        let value = self.value_at(&pointer, 0);
        let off =
            i64::from(value.off) + i64::from(self.failing()?.op.and_then(access).map_or(0, |(_, off)| off));
        let (first, last) =
            (off.saturating_add(value.bounds.smin()), off.saturating_add(value.bounds.smax()));
        let (object, end) = (self.object(value), last.saturating_add(size.into()));
        self.label(match first {
            ..0 => format!("this may start {} before {object}", bytes(first.saturating_neg())),
            _ => format!("this may reach {} into {object}, which has {limit}", bytes(end)),
        });
        let index = self.addend(&pointer).map(|(_, index)| index);
        let is_variable = |index: &History| self.value_at(index, 0).as_const().is_none();
        match (index, self.length_of(reg, size)) {
            (Some(index), Some(length)) if is_variable(&index) && first >= 0 => {
                self.offset_and_length(&index, &length, end)
            }
            (_, Some(length)) if first >= 0 => {
                let (name, room) = (self.name(&length, 0, "the size"), i64::from(limit).saturating_sub(last));
                if room > 0 {
                    self.help(format!("limit {name} to {room} before the call, as an unsigned number"));
                }
                self.trace_number(&length, "the size")
            }
            (Some(index), _) => self.trace_number(&index, "the index"),
            (None, _) => {
                self.help("make the object as large as what is accessed: check the map's value type or the size reserved");
                self.note_origin(&pointer)
            }
        }
    }

    /// What a bounds check is against. For a global, that is its whole section.
    fn object(&self, pointer: &Value) -> String {
        match self.global_at(pointer, 0) {
            Some(global) => format!("the section of `{global}`"),
            None if pointer.kind() == Kind::Mem => "the buffer".to_owned(),
            None => self.memory(pointer, 0),
        }
    }

    fn offset_and_length(&mut self, index: &History, length: &History, end: i64) -> Option<()> {
        let roots = [index.root(), length.root()];
        let sum = self.path.tests().find(|test| test.operands().any(|it| self.is_sum_of(it, roots)));
        if let Some(test) = sum {
            self.note(
                test.step,
                "this checks their sum, but the verifier keeps no relation between two numbers",
            );
        }
        for (history, noun) in [(index, "the offset"), (length, "the size")] {
            let bounded = history.position(|it| matches!(it.link, Link::Test | Link::Origin));
            if let Some(step) = bounded.and_then(|stage| history.0[stage].made) {
                self.note(
                    step,
                    format!("{} {}", self.name(history, 0, noun), may_be(self.value_at(history, 0))),
                );
            }
        }
        self.help(format!(
            "the verifier assumes the largest offset and the largest size at once; make the buffer hold \
             both, {}, or bound each so that the two limits together fit",
            bytes(end)
        ))
    }

    fn is_sum_of(&self, version: VersionIdx, roots: [VersionIdx; 2]) -> bool {
        let history = self.path.history(version, 0);
        history.0.iter().any(|stage| {
            let Link::Arithmetic(Some(other)) = stage.link else { return false };
            let found = [history.root(), self.path.history(other, 0).root()];
            matches!(self.path.op(stage.made), Some(Op::Alu { op: AluOp::Add, .. }))
                && (found == roots || found == [roots[1], roots[0]])
        })
    }

    pub fn outside_stack(&mut self, reg: Reg, off: i32, size: i32) -> Option<()> {
        let at = self.failing()?.at;
        if off < -STACK_BYTES {
            self.label(format!("this lies {} down a stack of {STACK_BYTES}", bytes(-i64::from(off))));
            self.help("move large variables off the stack, into a per-CPU array map");
            return self.note_largest_local(at);
        }
        self.label(format!(
            "this may run {} past the top of the stack",
            bytes(i64::from(off) + i64::from(size))
        ));
        let is_here = |home| matches!(home, Home::Stack { off: start, size: 1.. } if start == off);
        if let Some(buffer) = (self.variables)(at).into_iter().find(|it| is_here(it.home))
            && let Home::Stack { size, .. } = buffer.home
        {
            self.note_on(Anchor::Local(buffer.clone()), format!("`{}` has {}", buffer.name, bytes(size)));
        }
        let length = self.length_of(reg, size)?;
        self.help("limit the size to that of the buffer before the call, as an unsigned number");
        self.trace_number(&length, "the size")
    }

    pub fn wild_size(&mut self, reg: Reg) -> Option<()> {
        let size = self.history_of(reg)?;
        let (name, value) = (self.name(&size, 0, "the size"), self.value_at(&size, 0));
        let is_signed = value.bounds.smin() < 0 && value.as_const().is_none();
        let fault = if is_signed { "may be negative".to_owned() } else { may_be(value) };
        self.label(format!("{name} {fault}"));
        self.help(format!(
            "keep {name} in an unsigned 64-bit variable, and limit it to the size of the buffer before the call"
        ));
        self.trace_number(&size, "the size")
    }

    /// The size argument, where the kernel's message does not name it: a number that follows a pointer.
    pub fn size_that_may_be_zero(&self) -> Option<Reg> {
        let step = self.failing()?;
        let sizes = Reg::ARGS.windows(2).find(|pair| {
            let [buffer, size] = [pair[0], pair[1]].map(|reg| self.path.value(step.reg(reg)));
            buffer.kind() == Kind::Stack && size.is_scalar() && size.bounds.umin() == 0
        });
        sizes.map(|pair| pair[1])
    }

    pub fn zero_size(&mut self, reg: Reg) -> Option<()> {
        let size = self.history_of(reg)?;
        let name = self.name(&size, 0, "the size");
        if self.value_at(&size, 0).is_null() {
            self.label(format!("{name} is 0"));
            self.help("pass a size of at least 1, or skip the call");
            return self.note_origin(&size);
        }
        self.label(format!("{name} may be 0"));
        let is_of_size = |test: &Test| self.path.history(test.left, test.step).root() == size.root();
        let test =
            self.path.tests().find(|test| matches!(test.cond, Cond::Eq | Cond::Ne) && is_of_size(test));
        if let Some(test) = test {
            self.note(test.step, "this kernel learns no lower bound from this test");
        }
        self.note_origin(&size)
    }

    pub fn not_constant(&mut self, reg: Reg) -> Option<()> {
        let number = self.history_of(reg)?;
        let value = Some(self.value_at(&number, 0)).filter(|value| value.is_scalar())?;
        let name = self.name(&number, 0, &format!("argument {}", reg.number()));
        self.label(format!("{name} {}, and has to be a constant", may_be(value)));
        if self.callee(Some(number.newest().used)) == Some("bpf_ringbuf_reserve") {
            self.help(
                "reserve the largest size, as a constant; or, for records that vary in length, use \
                 bpf_ringbuf_output() or bpf_ringbuf_reserve_dynptr()",
            );
        }
        self.note_origin(&number)
    }

    pub fn wrong_result(&mut self, reg: Reg, wanted: &str) -> Option<()> {
        let result = self.history_of(reg)?;
        let value = self.value_at(&result, 0);
        self.label(format!("the result {}", may_be(value)));
        self.help(match value.as_const() {
            Some(_) => format!("return only values in {wanted} from here"),
            None => format!(
                "test the value and return constants in {wanted}, so that every path has a known result"
            ),
        });
        if value.as_const().is_none() {
            return self.trace_number(&result, "the result");
        }
        // A constant result is set wherever suits the compiler, often with no line. The choice has one.
        let test = self.path.tests().next().map(|test| test.step);
        test.and_then(|test| self.note(test, format!("from this test, a path returns {}", range(value))));
        let set = self.path.steps[result.0[result.origin()].made?].at;
        if set.0 != 0 && self.program.line_info.iter().any(|line| line.insn == set.0) {
            return self.note_origin(&result);
        }
        let name = self.variable(&result, result.origin())?.name;
        let text = format!("`{name}` is set to {}", range(value));
        self.note_on(Anchor::Assignment(set, name), text)
    }
}
