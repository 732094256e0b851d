//! Reads a file that a user brings, or standard input for `-`.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};

const MAX_MIB: u64 = 64;

pub fn text(path: &Path) -> Result<String> {
    let (mut bytes, most) = (Vec::new(), MAX_MIB << 20);
    let read = match path == Path::new("-") {
        true => io::stdin().take(most + 1).read_to_end(&mut bytes),
        false => File::open(path).and_then(|file| file.take(most + 1).read_to_end(&mut bytes)),
    };
    let name = path.display();
    ensure!(
        read.with_context(|| format!("cannot read {name}"))? as u64 <= most,
        "{name} is over the limit of {MAX_MIB} MiB"
    );
    let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
    ensure!(
        !text.contains('\0'),
        "{name} has NUL bytes, so it is no plain text; save it as UTF-8 CSV or JSON"
    );
    ensure!(
        !has_errors,
        "{name} is not UTF-8 text, and its encoding cannot be told; save it as UTF-8 (in a spreadsheet, as \"CSV UTF-8\")"
    );
    Ok(text.into_owned())
}
