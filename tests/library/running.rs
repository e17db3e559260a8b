use bpfv::{Engine, Errno, Event, Input, Linux, Redirect, Runner, Verifier};

use crate::{MIXED, PER_CPU, RUNNING, Result};

const XDP_PASS: u32 = 2;
const XDP_TX: u32 = 3;

#[test]
fn a_tail_call_reaches_the_program_that_was_set() -> Result {
    for engine in [Engine::Fastest, Engine::Interpreter, Engine::Checked] {
        let (object, input) = (Runner::new().engine(engine).load(RUNNING)?, Input::packet([0; 60]));
        assert_eq!(object.run("dispatch", &input)?.retval, XDP_PASS);
        object.set_program("jumps", 1, "strip")?;
        let output = object.run("dispatch", &input)?;
        assert_eq!((output.retval, output.packet.len()), (XDP_TX, 58));
    }
    Ok(())
}

#[test]
fn saved_maps_load_into_another_object() -> Result {
    let (first, second) = (bpfv::load(RUNNING)?, bpfv::load(RUNNING)?);
    first.load_maps(r#"{".data": {"step": 0}}"#)?;
    second.load_maps(&first.save_maps())?;
    assert_eq!(second.run("dispatch", &Input::packet([0; 60]))?.retval, XDP_TX);
    assert_eq!(second.map(".data")?.lookup(1_u32.to_le_bytes()), Err(Errno::ENOENT));
    assert!(second.map("jump").unwrap_err().to_string().contains("jumps"));
    Ok(())
}

#[test]
fn events_are_taken_once() -> Result {
    let object = bpfv::load(RUNNING)?;
    object.set_time(7);
    assert_eq!(object.run("report", &Input::packet([0; 60]))?.redirect, Some(Redirect::Interface(3)));
    let [Event::Print(text), Event::Record { map, data, .. }] = &object.events()[..] else { panic!() };
    assert_eq!((&**text, &**map, &**data), ("60 bytes at 7\x0b", "events", &b"\x3c\0\0\0ok\0\0"[..]));
    assert_eq!(object.events(), []);
    Ok(())
}

#[test]
fn a_program_runs_on_any_cpu_that_it_was_verified_for() -> Result {
    let object = Runner::new().verifier(Verifier::new().cpus(4)).load(PER_CPU)?;
    let on = |cpu| object.run("count_by_cpu", &Input::packet([0; 60]).cpu(cpu));
    assert_eq!(on(3)?.retval, 3);
    assert!(on(4).is_err());
    Ok(())
}

#[test]
fn nothing_runs_without_the_word_of_a_recent_kernel() -> Result {
    let run =
        |verifier| Runner::new().verifier(verifier).load(MIXED)?.run("indexed", &Input::packet([0; 60]));
    assert_eq!(run(Verifier::new())?.retval, 0);
    assert!(run(Verifier::new().global("slot", 4)).unwrap_err().report().is_some());
    assert!(run(Verifier::new().kernel(Linux::V6_1)).unwrap_err().to_string().contains("6.12"));
    Ok(())
}
