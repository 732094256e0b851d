//! `tokenledger merges`

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail, ensure};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use tokenledger_access::api::{AdminRequest, Merge, PeopleRequest};
use tokenledger_proto::repository::remote_address;
use tokenledger_proto::wording::{count, counted};

use crate::config::Privacy;
use crate::{admin, input};

const MAX_NAME_BYTES: usize = 255;
const FIELDS: &str = "list them with `gh pr list --state merged --json number,headRefName,mergedAt,url` \
    or `glab mr list --merged --output json`";

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Needed when there are several
    #[arg(long, global = true, value_name = "NAME")]
    workspace: Option<String>,
    #[command(flatten)]
    flags: admin::Flags,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Take the JSON of `gh pr list --state merged --json number,headRefName,mergedAt,url` or
    /// `glab mr list --merged --output json`
    Import {
        /// The JSON, or - to read it from standard input
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// The repository's URL or the project's name, where the JSON has no URLs
        #[arg(long, value_name = "REPOSITORY")]
        repo: Option<String>,
    },
}

/// Titles, authors and the rest are never read.
#[derive(Deserialize)]
struct PullRequest {
    #[serde(alias = "iid")]
    number: u32,
    #[serde(alias = "headRefName")]
    source_branch: String,
    #[serde(alias = "mergedAt")]
    merged_at: Option<Timestamp>,
    #[serde(alias = "web_url")]
    url: Option<String>,
    state: Option<String>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        let Action::Import { files, repo } = self.action;
        let (mut merges, mut unmerged) = (BTreeMap::new(), 0);
        for file in files {
            let listed = read(&input::text(&file)?, repo.as_deref());
            for merge in
                listed.with_context(|| format!("nothing was changed: {}", file.display()))?
            {
                match merge {
                    Some(it) => drop(
                        merges.insert((it.address.clone(), it.repository.clone(), it.number), it),
                    ),
                    None => unmerged += 1,
                }
            }
        }
        self.flags.run(async |owner, context| {
            let (merged, is_strict) = (merges.len() as u64, context.settings.privacy == Privacy::Strict);
            let (workspace, merges) = (self.workspace, merges.into_values().collect());
            let request = PeopleRequest::ImportMerges { workspace, merges, is_strict };
            let added: u64 = owner.request(AdminRequest::People(request)).await?;
            let text = format!(
                "Imported {}, {} of them new. Left out {} not merged. See `tokenledger report pull-requests`.",
                counted(merged, "merge"),
                count(added),
                count(unmerged)
            );
            owner.show(&json!({"merges": merged, "added": added, "not_merged": unmerged}), text)
        })
    }
}

/// Each pull request, or `None` if it was not merged. Several lists may follow one another.
fn read(text: &str, repo: Option<&str>) -> Result<Vec<Option<Merge>>> {
    ensure!(!text.trim().is_empty(), "it is empty; {FIELDS}");
    let mut merges = Vec::new();
    for listed in serde_json::Deserializer::from_str(text).into_iter() {
        let items = match listed.with_context(|| format!("it is not JSON; {FIELDS}"))? {
            Value::Array(items) => items,
            item => vec![item],
        };
        for item in items {
            let place = merges.len() + 1;
            merges.push(merge(item, repo).with_context(|| format!("pull request {place} in it"))?);
        }
    }
    Ok(merges)
}

fn merge(item: Value, repo: Option<&str>) -> Result<Option<Merge>> {
    let has_time = item.get("mergedAt").or(item.get("merged_at")).is_some();
    let listed: PullRequest =
        serde_json::from_value(item).map_err(|error| anyhow::anyhow!("{error}; {FIELDS}"))?;
    ensure!(has_time, "it does not say when it was merged; {FIELDS}");
    // Some versions of `gh` print the year 1 for no time.
    let Some(merged_at) = listed.merged_at.filter(|time| *time > Timestamp::UNIX_EPOCH) else {
        ensure!(
            !listed.state.is_some_and(|it| it.eq_ignore_ascii_case("merged")),
            "it is merged, but has no time of merging"
        );
        return Ok(None);
    };
    let page = listed.url.as_deref().map(|url| {
        let ends = ["/-/merge_requests/", "/merge_requests/", "/pull/"];
        ends.iter().find_map(|end| url.rsplit_once(end)).map_or(url, |(repository, _)| repository)
    });
    let Some(place) =
        page.or(repo).map(|it| it.trim().trim_end_matches('/').trim_end_matches(".git"))
    else {
        bail!("it has no URL, so name its repository with --repo");
    };
    let repository = place.rsplit(['/', ':']).next().unwrap_or_default().to_owned();
    let is_name = |name: &String| (1..=MAX_NAME_BYTES).contains(&name.len());
    ensure!(
        is_name(&repository) && is_name(&listed.source_branch),
        "a repository's or branch's name is 1 to {MAX_NAME_BYTES} bytes"
    );
    let (address, number, branch) = (remote_address(place), listed.number, listed.source_branch);
    Ok(Some(Merge { repository, address, number, branch, merged_at }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_tools_lists_give_the_same_merge() {
        let gh = r#"[{"number": 7, "headRefName": "fix", "mergedAt": "2026-08-12T09:00:00Z", "url": "https://git.example.com/Acme/shop/pull/7"}]
            [{"number": 8, "headRefName": "open", "mergedAt": null, "url": "https://git.example.com/Acme/shop/pull/8"}]"#;
        let glab = r#"[{"id": 991, "iid": 7, "source_branch": "fix", "merged_at": "2026-08-12T11:00:00.000+02:00", "state": "merged",
            "web_url": "https://git.example.com/acme/shop/-/merge_requests/7"}, {"iid": 8, "source_branch": "open", "merged_at": null}]"#;
        let merges = read(gh, None).unwrap();
        assert_eq!(merges, read(glab, None).unwrap());
        let [Some(merge), None] = &merges[..] else { panic!("{merges:?}") };
        assert_eq!(
            (&*merge.repository, merge.address.as_deref()),
            ("shop", Some("git.example.com/acme/shop"))
        );
    }

    #[test]
    fn a_list_without_a_field_says_which_to_ask_for() {
        let fault = |text, repo| format!("{:#}", read(text, repo).unwrap_err());
        let bare = r#"[{"number": 7, "headRefName": "fix", "mergedAt": "2026-08-12T09:00:00Z"}]"#;
        assert!(fault(bare, None).contains("--repo"));
        assert_eq!(read(bare, Some("acme/shop")).unwrap()[0].as_ref().unwrap().repository, "shop");
        assert!(
            fault(r#"[{"number": 7, "headRefName": "fix"}]"#, Some("shop")).contains("mergedAt")
        );
        assert!(fault("7\tfix\tMERGED", None).contains("--json"));
    }
}
