//! Finds all that is one person's, and keeps it out of the ledger once they are deleted.
//!
//! Besides its rows' keys, such a deletion has a key for the person, and for each account and merge
//! of theirs.
//! Ingest turns away what names the person. What comes without their name is swept up here.

use anyhow::Result;
use tokenledger_rows::{DeletedKeys, Table};

use super::deletions::{Deletion, standing_keys};
use super::selection::Selection;
use crate::{Store, quote, quoted};

/// Whom a deletion is about, in one workspace.
#[derive(Debug, Clone, Default)]
pub struct Subject {
    workspace: String,
    pub people: Vec<String>,
    /// What calls and runs have as their owner.
    owners: Vec<String>,
    /// Those of `owners` that can never be someone else, as a name on a roster can.
    lasting_owners: Vec<String>,
    /// Nobody else has been seen with them.
    accounts: Vec<String>,
    account_names: Vec<String>,
    /// Nobody else has used them.
    machines: Vec<String>,
    /// Of branches that only they worked on, whose names often hold theirs. Each is a [`MERGE`].
    merges: Vec<String>,
}

/// As `Key::machine` has it.
const MACHINE: &str = "machine/";
const MERGE: &str = "concat(repository_id, '#', toString(number))";

fn among(column: &str, values: &[String]) -> String {
    if values.is_empty() { "0".into() } else { format!("{column} IN ({})", quoted(values)) }
}

/// As `Key::person` has it.
fn marker(id: &str) -> String {
    format!("xxh3(concat('p', {id}))")
}

impl Subject {
    fn owns(&self) -> String {
        format!("({} OR {})", among("person", &self.people), among("owner", &self.owners))
    }

    fn usage(&self, grain: &str) -> String {
        let workspace = quote(&self.workspace);
        format!(
            "resolved_usage FINAL WHERE grain = '{grain}' AND is_live AND workspace = {workspace}"
        )
    }

    fn owned(&self, kind: &str) -> String {
        format!(
            "SELECT key FROM resolved_owners FINAL WHERE kind = '{kind}' AND workspace = {} AND {}",
            quote(&self.workspace),
            self.owns()
        )
    }

    /// Less those in which someone else has made a call.
    fn sessions(&self) -> String {
        let (usage, owns) = (self.usage("quarter"), self.owns());
        let by_account = format!(
            "SELECT session_id FROM session_facts WHERE workspace = {} AND hasAny(mapKeys(accounts), [{}])",
            quote(&self.workspace),
            quoted(&self.accounts)
        );
        format!(
            "SELECT key FROM ({} UNION ALL SELECT session_id FROM {usage} AND {owns} UNION ALL {by_account}) \
             WHERE key != '' AND key GLOBAL NOT IN (SELECT session_id FROM {usage} AND NOT {owns} AND owner != '')",
            self.owned("session")
        )
    }

    /// For the rows of `table` as `f`, or with none of the view `usage`. The rest are their columns.
    pub(super) fn condition(
        &self,
        table: Option<Table>,
        [request, session, machine]: [&str; 3],
    ) -> String {
        let (calls, owns) = (self.usage("call"), self.owns());
        let in_sessions = format!("{session} GLOBAL IN ({})", self.sessions());
        let on_machines = among(machine, &self.machines);
        let runs = format!("SELECT run_id FROM {calls} AND {owns} AND run_id != ''");
        let more = match table {
            None | Some(Table::Requests) => format!(
                "{request} GLOBAL IN (WITH own AS (SELECT trimRight(request_id, '~') AS id FROM {calls} AND {owns}) \
                 SELECT id FROM own UNION ALL SELECT trimRight(arrayJoin([request_id, partner_id]), '~') FROM call_links FINAL \
                 WHERE is_live AND workspace = {} AND partner_id != '' AND if(is_copy, partner_id, request_id) GLOBAL IN (SELECT id FROM own))",
                quote(&self.workspace)
            ),
            Some(Table::Sessions | Table::Machines) => "0".into(),
            Some(Table::Limits) => among("f.account", &self.accounts),
            Some(Table::Runs) => {
                format!("{} OR f.key GLOBAL IN ({runs})", among("f.owner.2", &self.owners))
            }
            Some(Table::Notes) => format!("f.run_id GLOBAL IN ({runs})"),
            // A digest and a user's own rule have nothing but text to say whom they are about.
            Some(Table::Alerts) => format!(
                "arrayExists(name -> has([f.subject, JSONExtractString(f.details, 'owner'), JSONExtractString(f.details, 'account')], name) \
                 OR f.rule_kind IN ('digest', 'sql') AND match(concatWithSeparator(' ', f.title, f.text, f.details), \
                 concat('(^|[^\\\\w~-])', regexpQuoteMeta(name), '($|[^\\\\w~-])')), CAST([{}] AS Array(String)))",
                quoted(self.owners.iter().chain(&self.account_names))
            ),
            // Of a session that changed hands, these are its first owner's.
            Some(_) => format!("{session} GLOBAL IN ({})", self.owned("session")),
        };
        format!("({in_sessions} OR {on_machines} OR {more})")
    }

    /// Whether the ledger has a name or an account for them, if no rows.
    pub fn is_known(&self) -> bool {
        self.owners.len() > self.lasting_owners.len() || !self.accounts.is_empty()
    }

    pub(super) fn insert_markers(&self, Deletion { id, workspace, made, .. }: &Deletion) -> String {
        let ids = quoted(
            self.people
                .iter()
                .chain(&self.lasting_owners)
                .chain(&self.accounts)
                .chain(&self.merges),
        );
        let machines = Vec::from_iter(self.machines.iter().map(|name| format!("{MACHINE}{name}")));
        let select = |ids: String, until_ms: i64| {
            let key = marker(&format!("arrayJoin(CAST([{ids}] AS Array(String)))"));
            format!("SELECT {}, {}, {key}, toInt64({until_ms})", quote(workspace), quote(id))
        };
        format!(
            "INSERT INTO deleted_keys {} UNION ALL {}",
            select(ids, DeletedKeys::FOR_GOOD),
            select(quoted(&machines), made.as_millisecond())
        )
    }
}

impl Store {
    /// The people and the other owners in `workspace` whom `typed` names, in any letter case.
    pub async fn owners_named(
        &self,
        workspace: &str,
        typed: &str,
    ) -> Result<(Vec<String>, Vec<String>)> {
        self.catch_up().await?;
        let (its, typed) = (format!("workspace = {}", quote(workspace)), quote(typed));
        let is_typed = |column| format!("lowerUTF8({column}) = lowerUTF8({typed})");
        let [owner, name, person] = ["owner", "name", "person"].map(is_typed);
        let people: Vec<String> = self
            .column(format!(
                "SELECT person FROM roster_periods FINAL WHERE is_live AND {its} AND ({name} OR {person}) \
                 UNION DISTINCT SELECT toString(person) FROM resolved_owners FINAL WHERE {its} AND {person}"
            ))
            .await?;
        let others = format!(
            "SELECT DISTINCT toString(owner) FROM resolved_usage FINAL WHERE grain = 'quarter' AND is_live AND {its} AND {owner} \
             UNION DISTINCT SELECT owner FROM merged_runs WHERE {its} AND {owner}"
        );
        let others = if people.is_empty() { self.column(others).await? } else { Vec::new() };
        Ok((people, others))
    }

    /// `owners` are other names that calls give them, and `accounts` the ids of some that are theirs.
    pub async fn subject(
        &self,
        workspace: &str,
        (people, mut owners): (Vec<String>, Vec<String>),
        mut accounts: Vec<String>,
    ) -> Result<Subject> {
        self.catch_up().await?;
        let (its, is_them) =
            (format!("workspace = {}", quote(workspace)), among("person", &people));
        let listed = format!("FROM roster_periods FINAL WHERE is_live AND {its} AND {is_them}");
        owners.extend(people.iter().cloned());
        owners.extend(self.column::<String>(format!("SELECT DISTINCT alias {listed}")).await?);
        let lasting_owners = owners.clone();
        owners.extend(self.column::<String>(format!("SELECT DISTINCT name {listed}")).await?);
        let linked = format!(
            "SELECT linked_account FROM account_people WHERE linked_in = {} AND {}",
            quote(workspace),
            among("linked_person", &people)
        );
        accounts.extend(self.column::<String>(linked).await?);
        let shared = self.column::<String>(format!(
            "SELECT DISTINCT pair[2] FROM (SELECT splitByChar('/', arrayJoin(mapKeys(people))) AS pair FROM session_facts WHERE {its}) \
             WHERE {} AND NOT ({})",
            among("pair[2]", &accounts),
            among("pair[1]", &people)
        ));
        let shared = shared.await?;
        accounts.retain(|id| !shared.contains(id));
        let workspace = workspace.to_owned();
        let mut subject =
            Subject { workspace, people, owners, lasting_owners, accounts, ..Subject::default() };
        subject.account_names = self.column(subject.owned("account")).await?;
        Ok(subject)
    }

    /// Adds the machines and merges that nobody else has a part in. `shared` are the names that are
    /// no machine's, such as a relay's.
    pub async fn with_belongings(&self, subject: Subject, shared: &[String]) -> Result<Subject> {
        let (usage, owns) = (subject.usage("quarter"), subject.owns());
        let machines = self.column(format!(
            "SELECT DISTINCT key FROM ({} UNION ALL SELECT machine FROM {usage} AND {}) \
             WHERE key != '' AND NOT ({}) AND key GLOBAL NOT IN (SELECT machine FROM {usage} AND NOT {owns} \
             UNION ALL SELECT key FROM resolved_owners FINAL WHERE kind = 'machine' AND workspace = {} AND person != '' AND NOT {owns})",
            subject.owned("machine"),
            among("person", &subject.people),
            among("key", shared),
            quote(&subject.workspace),
        ));
        let merges = self.column(format!(
            "SELECT DISTINCT {MERGE} FROM merged_branches WHERE workspace = {} AND (project, branch) GLOBAL IN \
             (SELECT project, branch FROM {usage} AND branch != '' GROUP BY project, branch HAVING min({owns}))",
            quote(&subject.workspace)
        ));
        Ok(Subject { machines: machines.await?, merges: merges.await?, ..subject })
    }

    /// What was noted of deleted people's machines, and is no row of usage.
    async fn forget_deleted_machines(&self, workspace: &str) -> Result<()> {
        let its = format!("workspace = {}", quote(workspace));
        let noted = [
            ("ingest_facts", "toUnixTimestamp64Milli(toDateTime64(ts, 3))"),
            ("machine_enrolments", "toInt64(intDiv(revision, 1000))"),
            ("machine_check_ins", "toInt64(intDiv(revision, 1000))"),
        ];
        let names = noted
            .map(|(table, _)| format!("SELECT toString(machine) AS name FROM {table} WHERE {its}"));
        let deleted = self.column::<(String, i64)>(format!(
            "SELECT (name, until) FROM ({}) AS d INNER JOIN (SELECT DISTINCT name, {} AS key FROM ({})) AS m USING key",
            standing_keys(workspace),
            marker(&format!("concat('{MACHINE}', name)")),
            names.join(" UNION ALL "),
        ));
        for (name, until_ms) in deleted.await? {
            for (table, ms) in noted {
                let theirs = format!("{its} AND machine = {} AND {ms} <= {until_ms}", quote(&name));
                self.delete_any(table, &theirs).await?;
            }
        }
        Ok(())
    }

    /// Takes those whom an owner has deleted out of what owners and sessions have said of them.
    pub async fn forget_deleted_people(&self, workspace: &str) -> Result<()> {
        self.forget_deleted_machines(workspace).await?;
        let its = format!("workspace = {}", quote(workspace));
        let named = format!(
            "SELECT DISTINCT id FROM ( \
               SELECT person AS id FROM roster_periods WHERE {its} \
               UNION ALL SELECT arrayJoin(people.person) FROM machine_enrolments WHERE {its} \
               UNION ALL SELECT key FROM chosen_names WHERE {its} AND kind = 'account' \
               UNION ALL SELECT {MERGE} FROM pull_request_merges WHERE {its} \
               UNION ALL SELECT account_key FROM plan_histories WHERE {its} \
               UNION ALL SELECT splitByChar('/', arrayJoin(mapKeys(people)))[1] FROM session_facts WHERE {its}) \
             WHERE {} GLOBAL IN (SELECT key FROM ({}))",
            marker("id"),
            standing_keys(workspace)
        );
        let ids: Vec<String> = self.column(named).await?;
        if ids.is_empty() {
            return Ok(());
        }
        let list = format!("[{}]", quoted(&ids));
        let forget = async {
            for (table, column) in [
                ("roster_periods", "person"),
                ("chosen_names", "key"),
                ("plan_histories", "account_key"),
                ("pull_request_merges", MERGE),
            ] {
                self.delete_any(table, &format!("{its} AND has({list}, {column})")).await?;
            }
            let unbind = format!(
                "UPDATE people = arrayMap(it -> (it.1, if(has({list}, it.2), '', it.2)), people) \
                 WHERE {its} AND arrayExists(it -> has({list}, it.2), people)"
            );
            self.mutate("machine_enrolments", &unbind).await
        };
        self.change_everything(workspace, forget).await?;
        let is_theirs = format!("has({list}, splitByChar('/', pair)[1])");
        let shared = format!("{its} AND arrayExists(pair -> {is_theirs}, mapKeys(people))");
        if self.count(Table::Sessions.name(), &shared).await? > 0 {
            let change =
                format!("UPDATE people = mapFilter((pair, received) -> NOT {is_theirs}, people)");
            self.change_facts(Table::Sessions, &change, &shared).await?;
        }
        Ok(())
    }

    /// Deletes what has come since of those whom an owner deleted. True if anything had.
    pub async fn sweep_deleted_people(&self) -> Result<bool> {
        let (deletions, mut has_swept) = (self.deletions().await?, false);
        if !deletions.is_empty() {
            self.catch_up().await?;
        }
        for deletion in deletions {
            let its = format!("workspace = {}", quote(&deletion.workspace));
            let found = self.column::<(String, bool)>(format!(
                "SELECT DISTINCT (id, is_account) FROM ( \
                   SELECT toString(arrayJoin([person, owner])) AS id, false AS is_account \
                   FROM resolved_usage FINAL WHERE grain = 'quarter' AND is_live AND {its} AND owner != '' \
                   UNION ALL SELECT id, true FROM account_names WHERE {its}) \
                 WHERE {} GLOBAL IN (SELECT key FROM deleted_keys WHERE {its} AND deleted_keys.id = {})",
                marker("id"),
                quote(&deletion.id)
            ));
            let (accounts, people): (Vec<_>, Vec<_>) =
                found.await?.into_iter().partition(|it| it.1);
            if accounts.is_empty() && people.is_empty() {
                continue;
            }
            let [accounts, people] =
                [accounts, people].map(|ids| ids.into_iter().map(|it| it.0).collect());
            let subject = self.subject(&deletion.workspace, (people, Vec::new()), accounts).await?;
            let selection = Selection::of(subject);
            // As where someone else goes on using the account.
            if self.find(&selection).await?.rows == 0 {
                continue;
            }
            let _no_alerts = self.deletion_lock.write().await;
            self.record_deletion(&deletion, &selection).await?;
            self.uphold_deletions().await?;
            self.forget_deleted_people(&deletion.workspace).await?;
            has_swept = true;
        }
        self.apply_invalidations().await?;
        Ok(has_swept)
    }
}

impl Selection {
    pub fn of(subject: Subject) -> Self {
        Self {
            workspace: Some(subject.workspace.clone()),
            subject: Some(subject.into()),
            ..Self::default()
        }
    }
}
