//! Decides whether a library may be loaded.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::VERSION;
use super::builds::Build;
use super::files::{folder_in, sha256, sha256_of, with_library_in};
use super::stamp::Stamp;

pub(super) enum Verdict {
    Passed,
    Differs {
        found: String,
        expected: String,
    },
    /// The library's own hash is not pinned, and the release archive is not beside it.
    Unknown {
        found: String,
    },
}

/// The real path of a library that the user named, if it has `own_sha256`, or without that if it
/// is the pinned build.
pub fn check_named(library: &Path, own_sha256: Option<&str>, cache: &Path) -> Result<PathBuf> {
    let (library, stamps) = (real_path(library)?, folder_in(cache));
    let path = library.display();
    let Some(own) = own_sha256.map(|own| own.trim().to_ascii_lowercase()) else {
        let build = Build::for_this_machine()?;
        return match against_build(&library, &build, &stamps)? {
            Verdict::Passed => Ok(library),
            Verdict::Differs { found, expected } => bail!(
                "{path} is not the pinned engine {VERSION}, so it is not loaded: its SHA-256 is \
                 {found}, not {expected}. To use another build, give its hash as `engine_sha256`"
            ),
            Verdict::Unknown { found } => bail!(
                "{path} cannot be checked, so it is not loaded. Put the release archive {} of \
                 {VERSION} beside it, or give its hash as `engine_sha256`. Its SHA-256 is {found}",
                build.release_name()
            ),
        };
    };
    ensure!(
        own.len() == 64 && own.bytes().all(|digit| digit.is_ascii_hexdigit()),
        "`engine_sha256` must be a SHA-256, as 64 hexadecimal digits"
    );
    match remembering(&library, &own, &stamps, |found| Ok(compare(found, &own)))? {
        Verdict::Passed => Ok(library),
        Verdict::Differs { found, .. } | Verdict::Unknown { found } => bail!(
            "{path} does not match `engine_sha256`, so it is not loaded: its SHA-256 is {found}, \
             not {own}"
        ),
    }
}

/// Without links, so that each way to name a file finds the same stamp.
pub(super) fn real_path(library: &Path) -> Result<PathBuf> {
    library.canonicalize().with_context(|| format!("cannot read {}", library.display()))
}

/// A library passes if it has the pinned hash, or equals the one in the pinned archive beside it.
pub(super) fn against_build(library: &Path, build: &Build, stamps: &Path) -> Result<Verdict> {
    remembering(library, build.release.sha256, stamps, |found| {
        let archive = library.with_file_name(build.release_name());
        if build.library_sha256 != Some(&found)
            && archive.is_file()
            && sha256_of(&archive)? == build.release.sha256
        {
            return Ok(compare(found, &with_library_in(&archive, |inner, _| sha256(inner))?));
        }
        Ok(match build.library_sha256 {
            Some(expected) => compare(found, expected),
            None => Verdict::Unknown { found },
        })
    })
}

fn compare(found: String, expected: &str) -> Verdict {
    if found == expected {
        return Verdict::Passed;
    }
    Verdict::Differs { found, expected: expected.to_owned() }
}

/// Has `judge` look at the library's hash, unless the file is as it was when it last passed.
fn remembering(
    library: &Path,
    pin: &str,
    stamps: &Path,
    judge: impl FnOnce(String) -> Result<Verdict>,
) -> Result<Verdict> {
    let stamp_now =
        || Stamp::of(library, pin).with_context(|| format!("cannot read {}", library.display()));
    let stamp = stamp_now()?;
    // A library in another cache has its stamp beside it. Whoever could forge that one could as
    // well swap the library between its check and its loading.
    if library.parent().into_iter().chain([stamps]).any(|at| stamp.is_saved_in(at, library)) {
        return Ok(Verdict::Passed);
    }
    stamp.outlast_tick();
    let verdict = judge(sha256_of(library)?)?;
    if matches!(verdict, Verdict::Passed) {
        ensure!(stamp_now()? == stamp, "{} changed while it was checked", library.display());
        // With a read-only cache the library is hashed at each start.
        let _ = stamp.save_in(stamps, library);
    }
    Ok(verdict)
}
