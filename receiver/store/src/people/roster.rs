//! Stores a team's roster. An import replaces the days of each person in it, and what it says of those.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anyhow::Result;
use jiff::ToSpan;
use jiff::civil::{Date, date};
use serde::{Deserialize, Serialize};
use tokenledger_rows::Key;

use crate::{Query, Store};

/// A person's seat where the roster says that they have none. An empty one is not known.
pub const NO_SEAT: &str = "none";
pub(super) const OPEN_START: Date = date(1970, 1, 1);
const OPEN_END: Date = date(2099, 12, 31);

/// A stretch of days in which a person had one team and one seat. Theirs do not overlap.
pub struct Period {
    pub person: String,
    /// What their address becomes when it is given as a call's owner.
    pub alias: String,
    /// Empty if the roster has none.
    pub name: String,
    pub team: String,
    pub seat: String,
    pub since: Option<Date>,
    pub until: Option<Date>,
}

pub struct Import {
    /// All that the roster had goes, for the past too.
    pub replaces: bool,
    /// Whether an empty team means none. Otherwise it is not known.
    pub has_teams: bool,
    pub dry_run: bool,
}

/// How many people an import added, changed and so on.
#[derive(Default, Serialize, Deserialize)]
pub struct Imported {
    pub workspace: String,
    pub added: usize,
    pub changed: usize,
    pub unchanged: usize,
    pub removed: usize,
    /// They were left out, since an owner has deleted them.
    pub deleted: usize,
    /// The names that people got because another has theirs.
    pub namesakes: Vec<String>,
    pub unpriced_seats: Vec<String>,
}

/// A row of the view `roster`.
#[derive(Serialize, Deserialize)]
pub struct Listed {
    pub workspace: String,
    pub person: String,
    pub owner: String,
    pub team: String,
    pub seat: String,
    pub since: Option<Date>,
    pub until: Option<Date>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Row {
    person: String,
    first_day: Date,
    last_day: Date,
    is_live: bool,
    alias: String,
    name: String,
    team: String,
    seat: String,
}

/// Each person's rows, in order of time.
type People = BTreeMap<String, Vec<Row>>;

fn by_person(rows: impl IntoIterator<Item = Row>) -> People {
    let mut people = People::new();
    for row in rows {
        people.entry(row.person.clone()).or_default().push(row);
    }
    people.values_mut().for_each(|rows| rows.sort_by_key(|row| row.first_day));
    people
}

impl From<Period> for Row {
    fn from(Period { person, alias, name, team, seat, since, until }: Period) -> Self {
        let day = |day: Option<Date>, open| day.map_or(open, |day| day.clamp(OPEN_START, OPEN_END));
        let (first_day, last_day) = (day(since, OPEN_START), day(until, OPEN_END));
        Self { person, first_day, last_day, is_live: true, alias, name, team, seat }
    }
}

/// `row`, with the name, team and seat that it does not give as they were `before` on each day.
fn completed(row: &Row, before: &[Row], has_teams: bool) -> Vec<Row> {
    let changes =
        before.iter().flat_map(|old| [Ok(old.first_day), old.last_day.tomorrow()]).flatten();
    let changes = changes.filter(|day| row.first_day < *day && *day <= row.last_day);
    let mut pieces = Vec::<Row>::new();
    for first_day in BTreeSet::from_iter(changes.chain([row.first_day])) {
        let mut piece = Row { first_day, ..row.clone() };
        let old = before.iter().find(|old| (old.first_day..=old.last_day).contains(&first_day));
        if let Some(old) = old.filter(|_| !has_teams) {
            piece.team.clone_from(&old.team);
        }
        if let Some(old) = old.filter(|_| row.seat.is_empty()) {
            piece.seat.clone_from(&old.seat);
        }
        if row.name.is_empty() {
            piece.name.clone_from(&before[0].name);
        }
        match pieces.last_mut() {
            Some(last) if (&last.team, &last.seat) == (&piece.team, &piece.seat) => continue,
            Some(last) => last.last_day = first_day.saturating_sub(1.day()),
            None => {}
        }
        pieces.push(piece);
    }
    pieces
}

/// Gives each of the `new` people one name, the latest, that nobody else has in any letter case.
/// Whoever had a name keeps it. Gives the names that had to be made.
fn name_apart(new: &mut People, old: &People, keeps_others: bool) -> Vec<String> {
    let wanted = |person: &String, rows: &[Row]| {
        rows.iter().map(|row| &row.name).rfind(|name| !name.is_empty()).unwrap_or(person).clone()
    };
    let mut claims = HashMap::<String, usize>::new();
    let others = old.iter().filter(|(person, _)| keeps_others && !new.contains_key(*person));
    for (person, rows) in new.iter().chain(others) {
        *claims.entry(wanted(person, rows).to_lowercase()).or_default() += 1;
    }
    let mut namesakes = Vec::new();
    for (person, rows) in new {
        let mut name = wanted(person, rows);
        let had_it = old.get(person).is_some_and(|rows| rows[0].name == name);
        if claims[&name.to_lowercase()] > 1 && !had_it {
            name = format!("{name}~{}", &person[2..8]);
            namesakes.push(name.clone());
        }
        rows.iter_mut().for_each(|row| row.name.clone_from(&name));
    }
    namesakes
}

impl Store {
    pub async fn roster(&self) -> Result<Vec<Listed>> {
        self.rows("SELECT * FROM roster ORDER BY workspace, owner, since NULLS FIRST").await
    }

    pub async fn import_roster(
        &self,
        workspace: &str,
        periods: Vec<Period>,
        Import { replaces, has_teams, dry_run }: Import,
    ) -> Result<Imported> {
        let _alone = self.people_lock.lock().await;
        let select = Query::new(
            "SELECT * FROM roster_periods FINAL WHERE workspace = {workspace:String} AND is_live",
        );
        let old = by_person(self.rows(select.bind("workspace", workspace)).await?);
        let mut new = by_person(periods.into_iter().map(Row::from));
        let (deleted, given) = (self.deleted_keys(workspace).await?, new.len());
        new.retain(|person, _| !deleted.covers(&Key::person(person)));
        for (person, rows) in new.iter_mut().filter(|_| !replaces) {
            if let Some(before) = old.get(person) {
                *rows = rows.iter().flat_map(|row| completed(row, before, has_teams)).collect();
            }
        }
        // A team that others are in keeps its spelling.
        let others = old.iter().filter(|(person, _)| !replaces && !new.contains_key(*person));
        let teams =
            others.flat_map(|(_, rows)| rows).map(|row| (row.team.to_lowercase(), &row.team));
        let teams = HashMap::<_, _>::from_iter(teams);
        for row in new.values_mut().flatten() {
            teams.get(&row.team.to_lowercase()).inspect(|team| row.team.clone_from(team));
        }
        let mut imported = Imported {
            workspace: workspace.to_owned(),
            deleted: given - new.len(),
            namesakes: name_apart(&mut new, &old, !replaces),
            ..Imported::default()
        };

        let mut written = Vec::new();
        let ended = |row: &Row| Row { is_live: false, ..row.clone() };
        for (person, rows) in &new {
            match old.get(person) {
                Some(before) if before == rows => {
                    imported.unchanged += 1;
                    continue;
                }
                Some(before) => {
                    imported.changed += 1;
                    let is_gone = |it: &&Row| rows.iter().all(|row| row.first_day != it.first_day);
                    written.extend(before.iter().filter(is_gone).map(ended));
                }
                None => imported.added += 1,
            }
            written.extend(rows.iter().cloned());
        }
        for (_, rows) in old.iter().filter(|(person, _)| replaces && !new.contains_key(*person)) {
            imported.removed += 1;
            written.extend(rows.iter().map(ended));
        }
        let seats = BTreeSet::from_iter(new.values().flatten().map(|row| row.seat.as_str()));
        imported.unpriced_seats = self.unpriced_among(workspace, seats).await?;
        if !dry_run && !written.is_empty() {
            let write = self.write_revision("roster_periods", workspace, &written);
            self.change_everything(workspace, write).await?;
        }
        Ok(imported)
    }
}
