//! Checks the manual against the code. Files are read as the tests run, so editing a page needs no
//! new build.

mod examples;
mod links;
mod settings;
mod variables;

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// A Windows checkout may have CRLF.
fn read(path: &Path) -> String {
    fs::read_to_string(root().join(path)).unwrap().replace("\r\n", "\n")
}

/// The project's own files below `dir` that have one of `extensions`, as paths from its root.
fn files(dir: &str, extensions: &[&str]) -> Vec<PathBuf> {
    let is_ours = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy();
        let is_foreign = ["target", "node_modules", "fixtures", "corpus"].contains(&&*name);
        entry.depth() == 0 || !(is_foreign || name.starts_with('.'))
    };
    let all = walkdir::WalkDir::new(root().join(dir)).into_iter().filter_entry(is_ours);
    all.map(|entry| entry.unwrap().path().strip_prefix(root()).unwrap().to_owned())
        .filter(|path| extensions.iter().any(|it| path.extension().is_some_and(|own| own == *it)))
        .collect()
}

/// The text of each of the product's Rust files, without its tests.
fn product_sources() -> Vec<String> {
    let tests = Regex::new(r"#\[cfg\(test\)\]\nmod \w+ \{").unwrap();
    let is_test = |path: &PathBuf| {
        let is_named_so = |part: &str| part.trim_end_matches(".rs").ends_with("tests");
        path.ends_with("simulation.rs") || path.iter().any(|it| is_named_so(&it.to_string_lossy()))
    };
    let all =
        ["src", "proto", "exporter", "receiver"].into_iter().flat_map(|it| files(it, &["rs"]));
    all.filter(|path| !is_test(path))
        .map(|path| tests.split(&read(&path)).next().unwrap().to_owned())
        .collect()
}

/// A page's lines, each with the language of the code block that it is in, if any.
fn lines(page: &str) -> Vec<(Option<&str>, &str)> {
    let (mut block, mut lines) = (None, Vec::new());
    for line in page.lines() {
        match line.trim_start().strip_prefix("```") {
            Some(language) => block = block.is_none().then_some(language),
            None => lines.push((block, line)),
        }
    }
    lines
}

/// The cells of the rows of every table whose first column has this heading.
fn table_rows<'a>(page: &'a str, heading: &str) -> Vec<Vec<&'a str>> {
    let cells = |line: &'a str| Vec::from_iter(line.trim_matches('|').split('|').map(str::trim));
    let tables = page.split("\n\n").filter(|it| it.starts_with(&format!("| {heading} |")));
    tables.flat_map(|table| table.lines().skip(2).map(cells)).collect()
}

fn code_spans(text: &str) -> impl Iterator<Item = &str> {
    text.split('`').skip(1).step_by(2)
}

#[track_caller]
fn assert_none(faults: &[String]) {
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}
