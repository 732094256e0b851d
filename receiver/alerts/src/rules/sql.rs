//! An owner's own query, which fires when it gives rows.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde_json::{Map, Value, json};
use tokenledger_proto::wording::{counted, line};
use tokenledger_query::Views;
use tokenledger_store::{JSON_ROWS, Query, json_rows};

use super::Pass;
use crate::calendar::Period;
use crate::settings::RuleSettings;
use crate::wording;
use crate::{Audience, Finding};

const MOST_ROWS: usize = 1000;
/// More would flood a channel, and are more likely a mistake.
const MOST_SUBJECTS: usize = 100;
const ROWS_SHOWN: usize = 10;
const LONGEST_VALUE: usize = 255;
const LONGEST_LINE: usize = 280;

type Row = Map<String, Value>;

#[derive(Clone)]
pub(super) struct Sql {
    query: String,
    title: String,
    /// Without one, each subject is told of once.
    period: Option<Period>,
}

impl Sql {
    pub(super) fn new(name: &str, options: &mut RuleSettings) -> Result<Self> {
        let query = options.sql.take().unwrap_or_default();
        let query = query.trim_end_matches(|last: char| last == ';' || last.is_whitespace());
        ensure!(!query.is_empty(), "`sql` must be a SELECT statement");
        let period = match options.period.take() {
            None => Some(Period::Day),
            Some(text) if text.trim().eq_ignore_ascii_case("once") => None,
            Some(text) => Some(
                Period::named(&text).context("`period` must be hour, day, week, month or once")?,
            ),
        };
        let title = options.title.take().filter(|title| !title.trim().is_empty());
        Ok(Self {
            query: query.into(),
            title: wording::name(title.as_deref().unwrap_or(name)),
            period,
        })
    }

    pub(super) fn describe(&self) -> String {
        let period = self.period.map(|period| format!(" per {}", period.noun()));
        format!("its query gives rows, once{}", period.unwrap_or_default())
    }

    pub(super) async fn check(
        &self,
        pass: &Pass<'_, impl Views>,
        audience: &Audience,
    ) -> Result<Vec<Finding>> {
        let (rows, is_cut) = self.rows(pass.reader.views).await?;
        let mut groups = BTreeMap::<_, Vec<Row>>::new();
        for mut row in rows {
            let mut take = |column| row.shift_remove(column).as_ref().map(text);
            let workspace = match (take("workspace"), audience.workspaces.as_slice()) {
                (Some(workspace), _) => workspace,
                (None, []) => String::new(),
                (None, [only]) => only.clone(),
                (None, _) => anyhow::bail!("for several workspaces it needs a `workspace` column"),
            };
            if audience.covers(&workspace) {
                let subject = line(&take("subject").unwrap_or_default(), LONGEST_VALUE);
                groups.entry((workspace, subject)).or_default().push(row);
            }
        }
        ensure!(groups.len() <= MOST_SUBJECTS, "it gives more than {MOST_SUBJECTS} subjects");
        let finding = |((workspace, subject), rows): ((String, String), Vec<Row>)| {
            let since = match self.period {
                Some(period) => period.around(pass.now, &pass.zone(&workspace))?.0,
                None => Timestamp::UNIX_EPOCH,
            };
            let title = match subject.as_str() {
                "" => self.title.clone(),
                _ => format!("{}: {}", self.title, wording::name(&subject)),
            };
            let shown: Vec<Row> = rows.iter().take(ROWS_SHOWN).cloned().map(shortened).collect();
            let mut lines: Vec<String> = shown.iter().filter_map(sentence).collect();
            if lines.is_empty() {
                lines.push(format!("The query gave {}.", counted(rows.len() as u64, "row")));
            } else if rows.len() > ROWS_SHOWN {
                let more = counted((rows.len() - ROWS_SHOWN) as u64, "more row");
                lines.push(format!("And {}{more}.", if is_cut { "at least " } else { "" }));
            }
            let (text, details) = (lines.join("\n"), json!({"rows": shown}));
            Ok(Finding { workspace, subject, since, title, text, details, ..Finding::default() })
        };
        groups.into_iter().map(finding).collect()
    }

    /// The query's rows, and whether there were more. No subject's rows crowd out another's.
    async fn rows(&self, views: &impl Views) -> Result<(Vec<Row>, bool)> {
        let select = |limit: String| async move {
            let query = Query::new(format!("SELECT * FROM (\n{}\n) {limit}", self.query));
            anyhow::Ok(json_rows(&views.guarded_query(query.format(JSON_ROWS)).await?)?)
        };
        let rows: Vec<Row> = select(format!("LIMIT {}", MOST_ROWS + 1)).await?;
        let is_cut = rows.len() > MOST_ROWS;
        let keys = ["workspace", "subject"].into_iter();
        let keys: Vec<_> = keys.filter(|key| is_cut && rows[0].contains_key(*key)).collect();
        if keys.is_empty() {
            return Ok((rows, is_cut));
        }
        let (each, most) = (ROWS_SHOWN + 1, (ROWS_SHOWN + 1) * MOST_ROWS);
        let limit = format!("LIMIT {each} BY {} LIMIT {most}", keys.join(", "));
        let rows: Vec<Row> = select(limit).await?;
        ensure!(rows.len() < most, "it gives more than {MOST_SUBJECTS} subjects");
        Ok((rows, true))
    }
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

fn shortened(mut row: Row) -> Row {
    for value in row.values_mut().filter(|value| text(value).len() > LONGEST_VALUE) {
        *value = line(&text(value), LONGEST_VALUE).into();
    }
    row
}

/// The row's `message`, or else its columns by name.
fn sentence(row: &Row) -> Option<String> {
    let columns = || row.iter().map(|(column, value)| format!("{column}: {}", text(value)));
    let whole = row.get("message").map_or_else(|| columns().collect::<Vec<_>>().join(", "), text);
    Some(line(&whole, LONGEST_LINE)).filter(|line| !line.trim().is_empty())
}
