//! The same, on random x86_64 code that is dense with addresses, spills and branches.

use super::super::reading::Reading;
use super::super::trails::Trails;
use super::*;

struct Generator {
    seed: u64,
    code: Vec<u8>,
    start: usize,
}

impl Generator {
    fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        self.seed = self.seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        choices[(self.seed >> 33) as usize % choices.len()]
    }

    fn relative(&mut self, head: &[u8], targets: &[usize]) -> Vec<u8> {
        let distance = self.choose(targets).wrapping_sub(self.start + self.code.len() + head.len() + 4);
        [head, &(distance as u32).to_le_bytes()].concat()
    }

    /// Adds an instruction. Its registers are few, so that it often meets what another has left.
    fn add(&mut self, addresses: &[usize], callees: &[usize]) {
        const RSP: u8 = 4;
        let [first, second] = [(); 2].map(|()| self.choose(&[0, 2, 3, 6, 7]));
        let (base, offset) =
            (self.choose(&[RSP, RSP, RSP, second]), self.choose(&[0, 4, 8, 8, 16, 16, 24, 0xf8]));
        let mut memory = |head: &[u8]| match self.choose(&[0, 0, 0, 0, 0, 1, 2]) {
            0 if base != RSP => [head, &[0x40 | first << 3 | base, offset]].concat(),
            0 => [head, &[0x44 | first << 3, 0x24, offset]].concat(),
            1 => [head, &[0x84 | first << 3, 0x20 | base, offset, 2, 0, 0]].concat(),
            _ => [head, &[0x44 | first << 3, self.choose(&[0, 0xc0]) | first << 3 | base, offset]].concat(),
        };
        let (load, store, sum) = (memory(&[0x48, 0x8b]), memory(&[0x48, 0x89]), memory(&[0x48, 0x8d]));
        let (read, wide_store) = (memory(&[0x8b]), memory(&[0x0f, 0x11]));
        let (address, variable) =
            [0x8d, 0x8b].map(|it| self.relative(&[0x48, it, first << 3 | 5], addresses)).into();
        let (call, distance) = (self.relative(&[0xe8], callees), self.choose(&[0, 4, 5, 7, 8, 12, 19, 0xf0]));
        let operation = self.choose(&[0x89, 0x89, 0x01, 0x29, 0x39, 0x31]);
        let with_number = [0x48, 0x83, self.choose(&[0xc0, 0xe8, 0xf8]) | base, offset];
        let seldom =
            self.choose::<&[u8]>(&[&[0x90], &[0xc3], &[0xff, 0xe0], &[0xff, 0xd0], &[0xf3, 0x48, 0xa5]]);
        let (push_or_pop, leap) = (self.choose(&[0x50, 0x58]), self.choose(&[0x74, 0x74, 0xeb]));
        let choices: &[&[u8]] = &[
            &load,
            &load,
            &store,
            &store,
            &store,
            &sum,
            &read,
            &wide_store,
            &address,
            &address,
            &variable,
            &call,
            &[0x48, operation, 0xc0 | base << 3 | first],
            &[0x48, operation, 0xc0 | second << 3 | first],
            &with_number,
            &[0x48, 0xff, 0xc0 | first],
            &[0xb8 | first, offset, 0, 0, 0],
            &[push_or_pop | first],
            &[0x74, distance],
            &[leap, distance],
            seldom,
        ];
        let insn = self.choose(choices);
        self.code.extend_from_slice(insn);
    }
}

#[test]
fn on_generated_code() {
    const ROUNDS: usize = 30_000;
    let Some((module, elf)) = build("src/survey/tests/elsewhere.c", &["-Os"]) else { return };
    let (code, modules) = (divided(&module, &elf), Module::all());
    let (elsewhere, functions) = (Elsewhere::new(&modules), elf.functions());
    let at =
        |name: &str| module.bias() + functions.iter().find(|it| it.name == name).unwrap().address as usize;
    let index = code.region_at(at("host")).unwrap();
    let host = code.regions[index].clone();
    let mut data = module.span().step_by(8).filter(|&it| module.is_writable(it));
    let pointer = data.find(|&it| code.word(it) == Some(at("bad_pointer"))).unwrap();
    let addresses =
        [at("bad_copy"), at("bad_last"), at("decoy"), pointer, *code.imports.keys().next().unwrap()];
    let callees = [at("reads"), at("passes"), at("far")];
    let (mut generator, mut walker) =
        (Generator { seed: 1, code: Vec::new(), start: at("host") }, Walker::default());
    let (mut trails, mut partial_reads) = (Trails::new(&code, &elsewhere), 0);
    for round in 0..ROUNDS {
        generator.code.clear();
        (0..5 + round % 61).for_each(|_| generator.add(&addresses, &callees));
        let range = host.range.start..host.range.start + generator.code.len();
        let region = Region { range, described_at: host.described_at.filter(|_| round % 4 != 0), ..host };
        walker.listing.fill(&generator.code, generator.start);
        compare_scopes(&code, &region, &mut walker);

        trails.follow_all(&walker.listing, &region.range);
        let [whole, partial] = [Scope::Everything, Scope::PointersFrom(trails.sources())].map(|scope| {
            let mut reading = Reading::default();
            reading.add((index, &region.range), walker.summarize(&code, &region, scope).pointers);
            reading.conclude(&code, &elsewhere, |_| true)
        });
        assert_eq!(partial, whole, "{:02x?}", generator.code);
        partial_reads +=
            usize::from(!whole.here.is_empty() && trails.sources().len() < walker.listing.notable().count());
    }
    assert!(partial_reads > ROUNDS / 20, "{partial_reads}");
}
