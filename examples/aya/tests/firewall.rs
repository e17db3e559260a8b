//! The programs, verified and run by bpfv. These need no root.

use std::error::Error;

use bpfv::{Input, Verdict, Verifier};
use firewall::{OBJECT, XDP_DROP, XDP_PASS, frame_from};

#[test]
fn only_a_denied_source_is_dropped_and_counted() -> Result<(), Box<dyn Error>> {
    let (object, denied) = (bpfv::load(OBJECT)?, [192, 0, 2, 1]);
    object.map("DENIED")?.update(denied, 0_u64.to_le_bytes())?;

    assert_eq!(object.run("firewall", &Input::packet(frame_from(denied)))?.retval, XDP_DROP);
    assert_eq!(object.run("firewall", &Input::packet(frame_from([192, 0, 2, 2])))?.retval, XDP_PASS);
    assert_eq!(object.run("firewall", &Input::packet(&frame_from(denied)[..29]))?.retval, XDP_PASS);
    assert_eq!(object.map("DENIED")?.lookup(denied)?, 1_u64.to_le_bytes());
    Ok(())
}

#[test]
fn the_unchecked_read_is_rejected_in_our_own_source() -> Result<(), Box<dyn Error>> {
    let report = Verifier::new().report(OBJECT)?;
    let careless = report.program("careless").unwrap();
    assert_eq!(careless.verdict(), Verdict::Reject);
    assert_eq!(careless.explanation().unwrap().location(), Some(("examples/aya/ebpf/src/main.rs", 27)));
    Ok(())
}
