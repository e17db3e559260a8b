//! A progress bar on standard error, shown only on a terminal and only once the work has taken a while.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

const DELAY: Duration = Duration::from_millis(300);
const WIDTH: usize = 30;
const ERASE_LINE: &str = "\r\x1b[K";

pub struct Progress {
    /// When the work began; `None` if there is nobody to show it to.
    start: Option<Instant>,
    total: usize,
    /// The percentage that is on the screen.
    shown: Option<u8>,
}

impl Progress {
    pub fn new(total: usize) -> Progress {
        let is_watched = stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb");
        Progress { start: is_watched.then(Instant::now), total, shown: None }
    }

    pub fn show(&mut self, done: f64) {
        let percent = (100.0 * done / self.total as f64) as u8;
        if self.start.is_some_and(|start| start.elapsed() > DELAY)
            && self.shown.replace(percent) != Some(percent)
        {
            let bar = "=".repeat(WIDTH * usize::from(percent) / 100);
            let _ = stderr().write_all(format!("{ERASE_LINE}Verifying [{bar:WIDTH$}] {percent}%").as_bytes());
        }
    }

    pub fn clear(&mut self) {
        if self.shown.take().is_some() {
            let _ = stderr().write_all(ERASE_LINE.as_bytes());
        }
    }
}
