//! What a run's surroundings say about it: CI's variables and the git branch.

use std::path::Path;

use tokenledger_exporter::{env_var, ticket_in_branch};
use tokenledger_proto::attribution::{CUSTOM_PREFIX, Dimension};
use tokenledger_proto::context::Entries;

/// Each CI system's name, and a variable that only it sets.
const CI_SYSTEMS: [(&str, &str); 6] = [
    ("github-actions", "GITHUB_ACTIONS"),
    ("gitlab", "GITLAB_CI"),
    ("buildkite", "BUILDKITE"),
    ("circleci", "CIRCLECI"),
    ("jenkins", "JENKINS_URL"),
    ("other", "CI"),
];
const ENVIRONMENTS: &[&str] = &["DEPLOYMENT_ENVIRONMENT", "APP_ENV", "RAILS_ENV", "NODE_ENV"];
const ACTORS: &[&str] = &["GITHUB_ACTOR", "GITLAB_USER_LOGIN", "CIRCLE_USERNAME"];
const PULL_REQUESTS: &[&str] =
    &["CI_MERGE_REQUEST_IID", "BUILDKITE_PULL_REQUEST", "CIRCLE_PR_NUMBER", "CHANGE_ID"];
/// CI checks out a commit and not a branch.
const BRANCHES: &[&str] = &[
    "GITHUB_HEAD_REF",
    "GITHUB_REF_NAME",
    "CI_COMMIT_REF_NAME",
    "BUILDKITE_BRANCH",
    "CIRCLE_BRANCH",
    "CHANGE_BRANCH",
];

fn first(names: &[&str]) -> Option<String> {
    names.iter().find_map(|name| env_var(name).filter(|value| value != "false"))
}

pub(super) fn facts() -> Entries {
    let ci =
        CI_SYSTEMS.iter().find(|(_, name)| first(&[name]).is_some()).map(|(system, _)| *system);
    let github_pull_request =
        || Some(env_var("GITHUB_REF")?.strip_prefix("refs/pull/")?.split('/').next()?.to_owned());
    let branch = std::env::current_dir().ok().and_then(|folder| branch(&folder));
    let ticket = branch.or_else(|| first(BRANCHES)).and_then(|branch| ticket_in_branch(&branch));
    let facts = [
        (format!("{CUSTOM_PREFIX}environment"), first(ENVIRONMENTS)),
        (format!("{CUSTOM_PREFIX}ci"), ci.map(str::to_owned)),
        (Dimension::RunType.attribute().into(), ci.map(|_| "ci".into())),
        (Dimension::Owner.attribute().into(), ci.and(first(ACTORS))),
        (
            Dimension::PullRequest.attribute().into(),
            ci.and(github_pull_request().or(first(PULL_REQUESTS))),
        ),
        (Dimension::Ticket.attribute().into(), ticket),
    ];
    facts.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
}

/// Reads git's own files, since git may be absent or slow.
fn branch(folder: &Path) -> Option<String> {
    let root = folder.ancestors().find(|folder| folder.join(".git").exists())?;
    // In a worktree or a submodule, .git is a file that names the real folder.
    let git = match std::fs::read_to_string(root.join(".git")) {
        Ok(link) => root.join(link.strip_prefix("gitdir:")?.trim()),
        Err(_) => root.join(".git"),
    };
    let head = std::fs::read_to_string(git.join("HEAD")).ok()?;
    Some(head.trim().strip_prefix("ref: refs/heads/")?.to_owned())
}

/// Resource attributes under the names that the receiver reads them as, so that an ambient fact
/// is seen to yield to a default however that was spelt.
pub(super) fn by_attribute(resource: impl Iterator<Item = (String, String)>) -> Entries {
    let (ours, others): (Vec<_>, Vec<_>) =
        resource.partition(|(key, _)| key.starts_with("tokenledger."));
    let renamed = others.into_iter().map(|(key, value)| {
        let name = match key.as_str() {
            "enduser.id" => "owner",
            "gen_ai.agent.name" => "agent",
            "deployment.environment.name" | "deployment.environment" => "environment",
            name => name,
        };
        let custom = || format!("{CUSTOM_PREFIX}{name}");
        (Dimension::named(name).map_or_else(custom, |found| found.attribute().into()), value)
    });
    renamed.chain(ours).collect()
}
