//! What filled a session's context: a part of `report session`.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;
use tokenledger_proto::wording::{self, counted};
use tokenledger_query::Amounts;
use tokenledger_query::context::{Carried, Share};

use super::run::file_names;
use crate::config::Context;
use crate::terminal::cell::{Cell, count, name, percent, tokens, usd};
use crate::terminal::page::Page;
use crate::terminal::table::{ALWAYS, Table};

const SOURCES_LISTED: usize = 12;
const FILES_LISTED: usize = 8;

/// Each list has the dearest first.
#[derive(Serialize)]
pub struct Shares {
    is_estimate: bool,
    prompt_tokens: u64,
    prompt_usd: Option<f64>,
    /// They add up to the two above.
    shares: Vec<Source>,
    /// Parts of the reading tools' shares.
    files: Vec<File>,
}

#[derive(Serialize)]
struct Source {
    kind: String,
    name: String,
    #[serde(flatten)]
    carried: Carried,
}

#[derive(Serialize)]
struct File {
    file_id: String,
    path: Option<String>,
    #[serde(flatten)]
    carried: Carried,
}

impl Shares {
    pub fn of(rows: &[Share]) -> Self {
        // A subagent's prefix is cut in other ways than the main thread's.
        let sources = added_up(rows.iter(), |row| match &*row.kind {
            "prefix" => (&row.kind, if row.is_subagent { "subagents" } else { "main" }),
            _ => (&row.kind, &*row.name),
        });
        let files = added_up(rows.iter().filter(|row| !row.file_id.is_empty()), |row| &row.file_id);
        let Carried { prompt_tokens, value_usd, .. } = total(sources.iter().map(|it| &it.1));
        let source = |((kind, name), carried): ((&String, &str), _)| Source {
            kind: kind.clone(),
            name: name.to_owned(),
            carried,
        };
        let file = |(id, carried): (&String, _)| File { file_id: id.clone(), path: None, carried };
        Self {
            is_estimate: true,
            prompt_tokens,
            prompt_usd: value_usd,
            shares: sources.into_iter().map(source).collect(),
            files: files.into_iter().map(file).collect(),
        }
    }

    pub fn name_files(&mut self, context: &Context, session_id: &str) -> Result<()> {
        let wanted = self.files.iter().map(|file| &*file.file_id).collect();
        let mut paths = file_names::find(context, &[session_id.to_owned()], wanted)?;
        self.files.iter_mut().for_each(|file| file.path = paths.remove(&file.file_id));
        Ok(())
    }

    pub fn describe(&self, page: &mut Page, session: &Amounts, lists_all: bool) {
        if self.shares.is_empty() {
            return;
        }
        let most = |listed: usize| if lists_all { usize::MAX } else { listed };
        // With no price at all, tokens still tell the shares.
        let priced = self.prompt_usd.filter(|usd| *usd > 0.0);
        let part = |it: &Carried| match priced {
            Some(whole) => it.value_usd.map(|usd| usd / whole),
            None => Some(it.prompt_tokens as f64 / self.prompt_tokens as f64),
        };

        page.heading("What filled the context (estimates)");
        let (listed, rest) = self.shares.split_at(most(SOURCES_LISTED).min(self.shares.len()));
        let mut rows =
            Vec::from_iter(listed.iter().map(|it| (it.label(), it.results(), it.carried)));
        if !rest.is_empty() {
            let label = format!("{} more (--all)", rest.len());
            rows.push((label, None, total(rest.iter().map(|it| &it.carried))));
        }
        let table = Table::summing(&rows, |row| &row.2)
            .column("Source", |row| name(&row.0))
            .optional(3, "Calls", |row| row.1.map_or(Cell::Figure(String::new()), count))
            .summed(2, "~Added", |it| tokens(it.added_tokens))
            .summed(1, "~Sent", |it| tokens(it.prompt_tokens))
            .summed(ALWAYS, "~Value", |it| usd(it.value_usd))
            .column("Share", |row| percent(part(&row.2)))
            .optional(4, "", |row| Cell::Bar(part(&row.2)));
        page.table(table.total("All prompts", &total(rows.iter().map(|row| &row.2))));

        let reread = Vec::from_iter(self.files.iter().filter(|file| file.carried.calls > 1));
        let (listed, rest) = reread.split_at(most(FILES_LISTED).min(reread.len()));
        if !listed.is_empty() {
            let mut table = Table::summing(listed.iter().copied(), |file| &file.carried)
                .column("File read again", |file| name(file.path.as_ref().unwrap_or(&file.file_id)))
                .summed(ALWAYS, "Reads", |it| count(it.calls))
                .summed(2, "~Added", |it| tokens(it.added_tokens))
                .summed(ALWAYS, "~Value", |it| usd(it.value_usd))
                .summed(1, "~Repeats", |it| usd(it.repeat_usd));
            if !rest.is_empty() {
                let label = format!("{} more (--all)", rest.len());
                table = table.subtotal(&label, &total(rest.iter().map(|file| &file.carried)));
            }
            page.table(table);
        }

        let mut note =
            "Whatever is added to the context is sent, and paid for, again in each later \
            request until a compaction. The shares are estimated from how the prompt grew."
                .to_owned();
        if let Some((prompts, whole)) = priced.zip(session.value_usd) {
            let (prompts, whole) = (wording::usd(prompts), wording::usd(whole));
            note += &format!(
                " Prompts are {prompts} of the session's {whole}, which also pays for output."
            );
        }
        if !listed.is_empty() {
            note +=
                " A repeat is a read of a file that its thread had read since the last compaction.";
        }
        page.note(note);
    }
}

impl Source {
    fn label(&self) -> String {
        match (&*self.kind, &*self.name) {
            ("prefix", "main") => "Fixed prefix".into(),
            ("prefix", _) => format!("Prefix of {}", counted(self.carried.calls, "subagent")),
            ("replies", _) => "The model's replies".into(),
            ("prompts", _) => "Prompts and notices".into(),
            ("summary", _) => "Compaction summaries".into(),
            ("side", _) => "Side requests".into(),
            ("mcp_server", "") => "MCP (server unknown)".into(),
            ("mcp_server", server) => format!("MCP {server}"),
            (_, tool) => tool.into(),
        }
    }

    fn results(&self) -> Option<u64> {
        matches!(&*self.kind, "tool" | "mcp_server").then_some(self.carried.calls)
    }
}

fn total<'a>(parts: impl Iterator<Item = &'a Carried>) -> Carried {
    let mut total = Carried::default();
    parts.for_each(|part| total.add(part));
    total
}

/// The dearest first.
fn added_up<'a, K: Ord>(
    rows: impl Iterator<Item = &'a Share>,
    key: impl Fn(&'a Share) -> K,
) -> Vec<(K, Carried)> {
    let mut sums = BTreeMap::<K, Carried>::new();
    rows.for_each(|row| sums.entry(key(row)).or_default().add(&row.carried));
    let mut sums = Vec::from_iter(sums);
    sums.sort_by(|(_, one), (_, other)| {
        let [one_usd, other_usd] = [one, other].map(|it| it.value_usd.unwrap_or(0.0));
        other_usd.total_cmp(&one_usd).then(other.prompt_tokens.cmp(&one.prompt_tokens))
    });
    sums
}
