//! One libFuzzer program for all targets. `fuzz/run` names the target and its folders.

#![no_main]

// The product's files that only a binary or a private module holds are compiled in again.
#[allow(dead_code)]
#[path = "../../src/dates.rs"]
mod dates;

mod calendar;
mod canary;
mod findings;
mod hooks;
mod inputs;
mod machine;
mod mutate;
mod names;
mod otlp;
mod prices;
mod settings;
mod sources;
mod sql;
mod stored;
mod transcripts;

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{env, fs, process};

use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

struct Target {
    name: &'static str,
    /// Panics if a property does not hold.
    check: fn(&[u8]),
    seeds: fn() -> Vec<Vec<u8>>,
    /// Files and folders, with spaces between, whose string literals make the dictionary.
    source: &'static str,
    /// The input is lines of JSON, so most mutations keep them well formed.
    is_json: bool,
}

const TARGETS: &[&[Target]] = &[
    sources::TARGETS,
    transcripts::TARGETS,
    hooks::TARGETS,
    otlp::TARGETS,
    sql::TARGETS,
    stored::TARGETS,
    prices::TARGETS,
    settings::TARGETS,
    calendar::TARGETS,
    names::TARGETS,
];

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let mut all = TARGETS.iter().copied().flatten();
    let Ok(name) = env::var("FUZZ_TARGET") else {
        all.for_each(|target| println!("{}", target.name));
        process::exit(0)
    };
    all.find(|target| target.name == name).unwrap_or_else(|| {
        eprintln!("there is no target {name:?}");
        process::exit(2)
    })
});
static WORDS: LazyLock<Vec<String>> = LazyLock::new(|| inputs::literals(TARGET.source));

/// Holds the target's corpus, dictionary and findings.
fn work_dir() -> PathBuf {
    env::var_os("FUZZ_DIR").expect("fuzz/run sets FUZZ_DIR").into()
}

fn prepare() {
    let seeds = (TARGET.seeds)();
    assert!(!seeds.is_empty(), "{} has no seeds", TARGET.name);
    for (place, seed) in seeds.iter().enumerate() {
        inputs::write(&work_dir().join(format!("corpus/seed-{place}")), seed);
    }
    let entry = |word: &String| {
        format!("\"{}\"\n", String::from_iter(word.bytes().map(|byte| format!("\\x{byte:02x}"))))
    };
    fs::write(work_dir().join("dictionary"), String::from_iter(WORDS.iter().map(entry))).unwrap();
    findings::catch_panics();
}

fuzz_target!(init: prepare(), |input: &[u8]| findings::check(TARGET.check, input));

fuzz_mutator!(|input: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut random = fastrand::Rng::with_seed(seed.into());
    let keeps_form = TARGET.is_json && random.u8(..4) > 0;
    let changed = keeps_form.then(|| mutate::json_lines(&input[..size], &WORDS, &mut random));
    match changed.flatten().filter(|changed| changed.len() <= max_size) {
        Some(changed) => {
            input[..changed.len()].copy_from_slice(&changed);
            changed.len()
        }
        None => fuzzer_mutate(input, size, max_size),
    }
});
