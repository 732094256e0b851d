//! The page and its files, all from inside the binary.

use std::sync::{Arc, LazyLock};

use axum::extract::{Path, State};
use axum::http::header;
use axum::response::{Html, IntoResponse, Response};
use include_dir::{Dir, include_dir};
use xxhash_rust::xxh3::Xxh3;

use crate::Site;
use crate::definitions::{DASHBOARDS, DEFINITIONS};
use crate::refusal::Refusal;

static FILES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/assets");
/// The one file that is not in that folder.
const DEFINITIONS_FILE: &str = "dashboards.json";

/// It is in every file's address, so a browser may keep them until they change.
static VERSION: LazyLock<String> = LazyLock::new(|| {
    let mut hash = Xxh3::new();
    FILES.files().for_each(|file| hash.update(file.contents()));
    hash.update(DEFINITIONS.for_browsers.as_bytes());
    format!("{:x}", hash.digest())
});

static PAGE: LazyLock<String> = LazyLock::new(|| {
    // A browser would otherwise find the modules one level of imports at a time.
    let scripts = FILES.files().filter_map(|file| file.path().to_str());
    let preloads = scripts
        .filter(|name| name.ends_with(".js"))
        .map(|name| format!(r#"<link rel="modulepreload" href="ASSETS/{name}">"#));
    include_str!("page.html")
        .replace("PRELOADS", &String::from_iter(preloads))
        .replace("ASSETS", &format!("assets/{}", *VERSION))
});

pub(crate) async fn page(State(site): State<Arc<Site>>, Path(name): Path<String>) -> Response {
    if !DASHBOARDS.iter().any(|(shipped, _)| *shipped == name) {
        return Refusal::not_found().into_page();
    }
    let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "/_+-".contains(letter);
    let timezone = site.timezone.as_deref().filter(|name| name.chars().all(is_plain));
    Html(PAGE.replace("TIMEZONE", timezone.unwrap_or("browser"))).into_response()
}

pub(crate) async fn file(Path((version, name)): Path<(String, String)>) -> Response {
    let contents = match FILES.get_file(&name) {
        Some(file) if version == *VERSION => file.contents(),
        None if version == *VERSION && name == DEFINITIONS_FILE => {
            DEFINITIONS.for_browsers.as_bytes()
        }
        _ => return Refusal::not_found().into_response(),
    };
    let kind = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "application/json",
    };
    let kept = "private, max-age=31536000, immutable";
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, kept)], contents).into_response()
}
