//! Keeps the shortest input that panics at each place, so that one fault does not end a run.

use std::collections::BTreeMap;
use std::panic;
use std::sync::Mutex;

use crate::{inputs, work_dir};

/// The place and the message of the present input's first panic, on any thread.
static PANIC: Mutex<Option<(String, String)>> = Mutex::new(None);
static SHORTEST: Mutex<BTreeMap<String, usize>> = Mutex::new(BTreeMap::new());

pub fn catch_panics() {
    panic::set_hook(Box::new(|panic| {
        let place = panic.location().map(|it| format!("{}-{}", it.file(), it.line()));
        let place = place.unwrap_or_default();
        let name = place.rsplit("src/").next().unwrap_or_default().replace('/', "-");
        PANIC.lock().unwrap().get_or_insert((name, panic.to_string()));
    }));
}

pub fn check(check: fn(&[u8]), input: &[u8]) {
    let _ = panic::catch_unwind(|| check(input));
    let Some((name, message)) = PANIC.lock().unwrap().take() else { return };
    let mut shortest = SHORTEST.lock().unwrap();
    if shortest.get(&name).is_none_or(|known| input.len() < *known) {
        let dir = work_dir().join("findings");
        inputs::write(&dir.join(&name), input);
        inputs::write(&dir.join(format!("{name}.txt")), format!("{message}\n").as_bytes());
        shortest.insert(name, input.len());
    }
}
