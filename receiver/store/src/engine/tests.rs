//! The release route, with a small archive in place of the makers'.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;

use super::Progress;
use super::builds::Build;
use super::check::{Verdict, against_build};
use super::fetch::fetch;
use super::files::{LIBRARY, sha256};

struct Quiet;

impl Progress for Quiet {
    fn step(&self, _: &str, _: Option<u64>) {}
    fn advance(&self, _: u64) {}
}

struct Release {
    build: Build,
    url: String,
    downloads: Arc<AtomicUsize>,
    _runtime: tokio::runtime::Runtime,
}

fn pin(bytes: &[u8]) -> &'static str {
    sha256(bytes).unwrap().leak()
}

impl Release {
    fn of(library: &[u8]) -> Self {
        let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(vec![], Default::default()));
        let mut header = tar::Header::new_gnu();
        header.set_size(library.len() as u64);
        tar.append_data(&mut header, LIBRARY, library).unwrap();
        let archive = tar.into_inner().unwrap().finish().unwrap();
        let build = Build::from_release("test", pin(&archive));

        let downloads = Arc::new(AtomicUsize::new(0));
        let count = Arc::clone(&downloads);
        let router = axum::Router::new().fallback(async move || {
            count.fetch_add(1, Ordering::SeqCst);
            archive
        });
        let runtime = tokio::runtime::Runtime::new().unwrap();
        let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        runtime.spawn(axum::serve(listener, router).into_future());
        Self { build, url, downloads, _runtime: runtime }
    }

    fn fetch(&self, folder: &Path) -> Result<PathBuf> {
        fetch(&self.build, &self.url, folder, &Quiet)
    }
}

#[test]
fn the_archive_vouches_for_a_library_whose_own_hash_is_not_pinned() {
    let (release, folder) = (Release::of(b"engine"), tempfile::tempdir().unwrap());
    fs::write(folder.path().join(LIBRARY), "cached with no check").unwrap();
    let library = release.fetch(folder.path()).unwrap();
    assert_eq!(fs::read(&library).unwrap(), b"engine");

    fs::write(&library, "Engine").unwrap();
    let refusal = release.fetch(folder.path()).unwrap_err().to_string();
    assert!(refusal.contains(&format!("{}, not {}", pin(b"Engine"), pin(b"engine"))), "{refusal}");
    fs::write(&library, "engine").unwrap();
    assert_eq!(release.fetch(folder.path()).unwrap(), library);
    assert_eq!(release.downloads.load(Ordering::SeqCst), 1);

    // A copy, as in a container's image, passes only with the right archive beside it.
    let image = tempfile::tempdir().unwrap();
    let (copy, name) = (image.path().join(LIBRARY), release.build.release_name());
    let verdict = || against_build(&copy, &release.build, folder.path()).unwrap();
    fs::copy(&library, &copy).unwrap();
    assert!(matches!(verdict(), Verdict::Unknown { .. }));
    let archive = fs::read(folder.path().join(&name)).unwrap();
    fs::write(image.path().join(&name), [&archive[..], b"\0"].concat()).unwrap();
    assert!(matches!(verdict(), Verdict::Unknown { .. }));
    fs::write(image.path().join(&name), archive).unwrap();
    assert!(matches!(verdict(), Verdict::Passed));
}

#[test]
fn the_archive_is_kept_only_if_its_library_differs_from_the_pinned_one() {
    let mut release = Release::of(b"engine");
    for (pinned, is_kept) in [("engine", false), ("the package's engine", true)] {
        release.build.library_sha256 = Some(pin(pinned.as_bytes()));
        let folder = tempfile::tempdir().unwrap();
        assert_eq!(fs::read(release.fetch(folder.path()).unwrap()).unwrap(), b"engine");
        assert_eq!(folder.path().join(release.build.release_name()).exists(), is_kept);
    }
}

#[test]
fn an_archive_with_another_hash_is_not_unpacked() {
    let (mut release, folder) = (Release::of(b"engine"), tempfile::tempdir().unwrap());
    release.build.release.sha256 = pin(b"another archive");
    let refusal = release.fetch(folder.path()).unwrap_err().to_string();
    assert!(refusal.contains("is not the pinned one"), "{refusal}");
    let left = fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(left.collect::<Vec<_>>(), ["fetch.lock"]);
}
