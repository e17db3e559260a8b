//! Panics through traced frames, on the main thread and on another.

struct Noisy(u32);

impl Drop for Noisy {
    fn drop(&mut self) {
        println!("drop {}", self.0);
    }
}

#[inline(never)]
fn fall(depth: u32) -> u32 {
    let _noisy = Noisy(depth);
    assert!(std::hint::black_box(depth) > 0, "bottom");
    fall(depth - 1) + 1
}

fn main() {
    std::panic::set_hook(Box::new(|_| {}));
    for depth in 0..3 {
        println!("{}", std::panic::catch_unwind(|| fall(depth)).is_err());
    }
    println!("{}", std::thread::spawn(|| fall(1)).join().is_err());
}
