//! Progress on stderr: a bar in a terminal, a line for each step elsewhere.

use std::cell::RefCell;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokenledger_store::engine::Progress;

/// A bar over `bytes`, or a spinner if the size is unknown. It clears itself when dropped.
pub fn bar(name: &str, bytes: Option<u64>) -> ProgressBar {
    let (bar, template) = match bytes {
        Some(bytes) => (ProgressBar::new(bytes), "{msg} {wide_bar} {bytes}/{total_bytes}"),
        None => (ProgressBar::new_spinner(), "{spinner} {msg} {elapsed}"),
    };
    let bar = bar
        .with_style(ProgressStyle::with_template(template).expect("a valid template"))
        .with_message(name.to_owned())
        .with_finish(ProgressFinish::AndClear);
    if bar.is_hidden() {
        eprintln!("{name}...");
    } else {
        bar.enable_steady_tick(Duration::from_millis(100));
    }
    bar
}

/// One bar after another.
#[derive(Default)]
pub struct Steps(RefCell<Option<ProgressBar>>);

impl Progress for Steps {
    fn step(&self, name: &str, bytes: Option<u64>) {
        drop(self.0.take());
        self.0.replace(Some(bar(name, bytes)));
    }

    fn advance(&self, bytes: u64) {
        if let Some(bar) = &*self.0.borrow() {
            bar.inc(bytes);
        }
    }
}
