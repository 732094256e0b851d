//! Links between pages, and the pages that source files name.

use std::collections::BTreeSet;
use std::path::Path;

use regex::Regex;

use super::{assert_none, files, lines, read, root};

/// As GitHub makes them from headings.
fn anchors(page: &str) -> BTreeSet<String> {
    let headings = lines(page).into_iter().filter(|it| it.0.is_none() && it.1.starts_with('#'));
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    headings.map(|(_, heading)| anchor(heading)).collect()
}

fn resolves(target: &Path, anchor: &str) -> bool {
    root().join(target).exists() && (anchor.is_empty() || anchors(&read(target)).contains(anchor))
}

#[test]
fn every_relative_link_and_anchor_resolves() {
    let link = Regex::new(r"\]\(([^):#]*)#?([^):]*)\)").unwrap();
    let (mut count, mut faults) = (0, Vec::new());
    for page in files("", &["md"]) {
        let text = read(&page);
        let prose = lines(&text).into_iter().filter(|(block, _)| block.is_none());
        for found in prose.flat_map(|(_, line)| link.captures_iter(line)) {
            let (whole, [file, anchor]) = found.extract();
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            count += 1;
            if !resolves(&target, anchor) {
                faults.push(format!("{}: {whole}", page.display()));
            }
        }
    }
    assert!(count > 100, "{count}");
    assert_none(&faults);
}

#[test]
fn every_page_that_a_file_names_exists() {
    let mention = Regex::new(r"\b(docs/[\w-]+\.md)#?([\w-]*)").unwrap();
    let (mut count, mut faults) = (0, Vec::new());
    for file in files("", &["md", "rs", "sql", "py", "toml", "yaml", "ini"]) {
        for found in mention.captures_iter(&read(&file)) {
            let (whole, [page, anchor]) = found.extract();
            count += 1;
            if !resolves(Path::new(page), anchor) {
                faults.push(format!("{}: {whole}", file.display()));
            }
        }
    }
    assert!(count > 10, "{count}");
    assert_none(&faults);
}

#[test]
fn the_index_has_every_page() {
    let index = read(Path::new("docs/README.md"));
    let pages = files("docs", &["md"]);
    let names = pages.iter().map(|page| page.file_name().unwrap().to_string_lossy().into_owned());
    let missing = names.filter(|name| name != "README.md" && !index.contains(&format!("]({name}")));
    assert_none(&Vec::from_iter(missing));
}
