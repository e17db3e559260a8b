//! Labels, symbols, spelling variants and errors.

use bpfv_isa::{InsnIdx, SymbolKind, Symbols, assemble, assemble_with, disassemble};

#[test]
fn labels_count_slots() {
    let text = "top: r1 = 1 ll\n r2 = func[f]\n if r1 == 0 goto top\n call f\n gotol top\n f: exit";
    let listing = "r1 = 0x1 ll\nr2 = func[pc+4]\nif r1 == 0x0 goto pc-5\ncall pc+1\ngotol pc-7\nexit\n";
    let assembly = assemble_with(text, &()).unwrap();
    assert_eq!(disassemble(&assembly.insns), listing);
    assert_eq!(assembly.labels["f"], InsnIdx(7));
    assert_eq!(assembly.lines, [1, 1, 2, 2, 3, 4, 5, 6]);
}

#[test]
fn symbols_come_from_the_caller() {
    struct Known;
    impl Symbols for Known {
        fn resolve(&self, kind: SymbolKind, name: &str) -> Option<i64> {
            match (kind, name) {
                (SymbolKind::Map, ".data") => Some(3),
                (SymbolKind::Kfunc, "bpf_throw") => Some(900),
                (SymbolKind::Ksym, "runqueues") => Some(901),
                (SymbolKind::Constant, "xdp_md.data_end") => Some(4),
                _ => None,
            }
        }
    }
    let text = "r1 = map_value[.data]+8; call bpf_throw; r2 = ksym[runqueues]; r3 = *(u32 *)(r1 + {xdp_md.data_end} - 1)";
    let listing = "r1 = map_value[3]+8\ncall kfunc[900]\nr2 = ksym[901]\nr3 = *(u32 *)(r1 +3)\n";
    assert_eq!(disassemble(&assemble_with(text, &Known).unwrap().insns), listing);
}

#[test]
fn spelling_variants_read_the_same() {
    let variant = "\u{feff}// A comment.\r\n\r\n\tR0=0XA  \r\nIF R0 S>1 GOTO PC+0;\r\nEXIT // done\r\n";
    assert_eq!(assemble(variant).unwrap(), assemble("r0 = 10\nif r0 s> 1 goto +0\nexit").unwrap());
}

#[test]
fn errors_name_the_line_and_the_cause() {
    for (text, error) in [
        ("exit\ngoto nowhere", "line 2: there is no label `nowhere`"),
        ("a: exit\na: exit", "line 2: the label `a` is defined twice"),
        ("r1 = 0xffffffff", "line 1: 4294967295 does not fit in i32"),
        ("r1 += w2", "line 1: expected a number at `w2`"),
        ("r11 = 0", "line 1: expected an instruction at `r11 = 0`"),
        ("r1 = -r2", "line 1: this must be r1, not r2"),
        ("r1 = *(s64 *)(r2)", "line 1: there is no such instruction"),
        ("r1 = map[counts]", "line 1: there is no map `counts`"),
        ("(b4) r0 = 0", "line 1: the opcode is b7, not b4"),
        ("exit \u{1b}[2J", "line 1: expected the end of the instruction at `\\u{1b}[2J`"),
    ] {
        assert_eq!(assemble(text).unwrap_err().to_string(), error);
    }
}
