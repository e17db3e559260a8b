//! Attaching and detaching while other threads run the functions.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use bpfv_trampoline::{Call, Handler, Kind, Link, Location, Lookup, Options};

use crate::functions::{Set, Shape};
use crate::routines;

/// Checks each call that it sees, and that it is not running when it is dropped.
struct Checker {
    seen: Arc<AtomicU64>,
    alive: AtomicBool,
}

impl Handler for Checker {
    fn call(&self, call: &Call<'_>) -> u64 {
        let [a, b] = [0, 1].map(|n| call.argument(Location::General(n)));
        assert_eq!(b, call.cookie());
        assert!(!call.is_return() || call.result(Location::General(0)) == a + b);
        self.seen.fetch_add(1, Relaxed);
        assert!(self.alive.load(Relaxed));
        0
    }
}

impl Drop for Checker {
    fn drop(&mut self) {
        self.alive.store(false, Relaxed);
    }
}

/// `BPFV_STRESS_CALLS` sets the number of calls.
#[test]
fn links_come_and_go_under_running_threads() {
    const THREADS: u64 = 3;
    const MIN_ROUNDS: u64 = 12;
    let calls: u64 = std::env::var("BPFV_STRESS_CALLS").map_or(300_000, |calls| calls.parse().unwrap());
    let (set, seen, rounds) = (Set::new(), Arc::new(AtomicU64::new(0)), AtomicU64::new(0));
    let work = || {
        let mut made = 0;
        while made < calls / THREADS + 1 || rounds.load(Relaxed) < MIN_ROUNDS || seen.load(Relaxed) == 0 {
            for shape in Shape::SUITABLE {
                assert_eq!(set.add(shape)(made, shape as u64), made + shape as u64);
                made += 1;
            }
        }
    };
    std::thread::scope(|scope| {
        let threads = [(); THREADS as usize].map(|()| scope.spawn(work));
        let targets = set.targets(&Shape::SUITABLE);
        let checker = || Arc::new(Checker { seen: Arc::clone(&seen), alive: true.into() });
        while !threads.iter().all(|thread| thread.is_finished()) {
            let round = rounds.fetch_add(1, Relaxed) as usize;
            let options = Options { lookup: [Lookup::Auto, Lookup::Hash][round % 2], ..Options::default() };
            // Functions go to and fro between the shortcut and Rust as these come and go.
            let handler = |kind, turn: usize| match kind {
                _ if (round / turn).is_multiple_of(2) => checker() as _,
                Kind::Exit => routines::checking(),
                _ => routines::spoiling(),
            };
            let kind = [Kind::Entry, Kind::Exit, Kind::ModifyReturn][round % 3];
            let mut links = [
                Link::multi(kind, handler(kind, 2), &targets, options).unwrap(),
                Link::dedicated(Kind::Exit, handler(Kind::Exit, 3), targets[round % 5].clone()).unwrap(),
                Link::multi(Kind::Entry, handler(Kind::Entry, 5), &targets, options).unwrap(),
            ];
            links.rotate_left(round / 3 % 3);
        }
    });
    println!("{} rounds of three links, {} hooks run", rounds.into_inner(), seen.load(Relaxed));
}
