//! The functions that a reader may call. Grants do not hold back one that reaches a file, another
//! host or the engine's own configuration, so any that is not on the list is refused.

use std::collections::HashSet;
use std::sync::OnceLock;

use crate::StoreError;
use crate::engine::Connection;

/// In lower case. To review a new engine, add to this or to [`OUTSIDE`] each function that it adds.
const ALLOWED: &str = include_str!("../engine-config/reader-functions.txt");
/// The `version()` of the engine that has no functions but those of the two lists.
const REVIEWED: &str = "26.7.2.1";
const OUTSIDE: [&str; 17] = [
    "aiClassify",
    "aiEmbed",
    "aiExtract",
    "aiGenerate",
    "aiTranslate",
    "catboostEvaluate",
    "file",
    "filesystemAvailable",
    "filesystemCapacity",
    "filesystemUnreserved",
    "generateSerialID",
    "getMacro",
    "getMergeTreeSetting",
    "getServerSetting",
    "hasColumnInTable",
    "logTrace",
    "showCertificate",
];

/// In lower case. A process has one engine.
pub(crate) fn refused(connection: &mut Connection) -> Result<&'static HashSet<String>, StoreError> {
    static REFUSED: OnceLock<HashSet<String>> = OnceLock::new();
    if let Some(refused) = REFUSED.get() {
        return Ok(refused);
    }
    // Listing them would slow every command's first answer.
    let others = format!("SELECT name FROM system.functions WHERE version() != '{REVIEWED}'");
    let names =
        connection.query(&others, "TabSeparatedRaw", &[]).map_err(StoreError::from_message)?;
    Ok(REFUSED.get_or_init(|| refused_among(&String::from_utf8_lossy(&names))))
}

/// `names` has one on each line.
pub(crate) fn refused_among(names: &str) -> HashSet<String> {
    let mut refused: HashSet<_> = names.lines().chain(OUTSIDE).map(str::to_lowercase).collect();
    ALLOWED.split_whitespace().for_each(|name| _ = refused.remove(name));
    refused
}
