//! How much of the ledger a reader may see, and the filters on its tables that hold them to it.
//!
//! ClickHouse applies `additional_table_filters` wherever a view reads a table. A statement could
//! set them aside, so a [`Window`] is for the product's own queries, never for a user's SQL.

use std::sync::Arc;

use anyhow::Result;
use tokenledger_rows::Table;

use crate::{Answer, Query, Store, StoreError, quote, quoted, schema};

#[derive(Debug, Clone, PartialEq)]
pub enum Sight {
    Ledger,
    Workspace(String),
    /// What was done in `teams`, or with none named in the person's team of today, and their own.
    Team {
        workspace: String,
        person: String,
        teams: Vec<String>,
    },
    Person {
        workspace: String,
        person: String,
    },
}

/// They say nothing of anyone's work.
const PUBLIC: [&str; 5] =
    ["price_book", "price_rates", "ledger_settings", "resolve_progress", "invalidations"];
/// Besides those of usage. A table that is in no list shows no rows.
const BY_WORKSPACE: [&str; 17] = [
    "call_links",
    "chosen_names",
    "corrected_ranges",
    "ingest_facts",
    "insight_lists",
    "limit_days",
    "limit_forecasts",
    "machine_enrolments",
    "plan_histories",
    "pull_request_merges",
    "resolved_owners",
    "resolved_usage",
    "roster_periods",
    "seat_histories",
    "session_links",
    "workspace_contexts",
    "workspace_settings",
];

/// A condition for each table, and for each view that unpacks what a table holds of many people.
type Filters = Vec<(String, String)>;

fn of_workspace(workspace: &str) -> Filters {
    let workspace = quote(workspace);
    let filter = |table: &str| match table {
        _ if PUBLIC.contains(&table) => None,
        "price_discounts" => Some(format!("for_workspace IN ('', lower({workspace}))")),
        _ if BY_WORKSPACE.contains(&table) || Table::ALL.iter().any(|it| it.name() == table) => {
            Some(format!("workspace = {workspace}"))
        }
        _ => Some("0".into()),
    };
    schema::tables().filter_map(|table| Some((table.clone(), filter(&table)?))).collect()
}

/// `name` is the person's on the roster, if any.
fn of_people(
    database: &str,
    workspace: &str,
    (person, name): (&str, &str),
    teams: &[String],
) -> Filters {
    let is_theirs = format!(
        "(person = {} AND person != '' OR has(CAST([{}] AS Array(String)), team))",
        quote(person),
        quoted(teams)
    );
    let theirs = format!("workspace = {} AND {is_theirs}", quote(workspace));
    let owned = |kind: &str| {
        format!(
            "(SELECT key FROM {database}.resolved_owners FINAL WHERE kind = '{kind}' AND {theirs})"
        )
    };
    let used = |columns: &str| {
        format!(
            "(SELECT {columns} FROM {database}.resolved_usage FINAL WHERE grain = 'quarter' AND is_live AND {theirs})"
        )
    };
    let in_sessions = |column: &str| format!("{column} GLOBAL IN {}", owned("session"));
    let in_accounts = |column: &str| format!("{column} GLOBAL IN {}", owned("account"));
    let on_machines =
        format!("(host.3 GLOBAL IN {} OR host.3 GLOBAL IN {})", owned("machine"), used("machine"));
    // A sender chooses its runs' ids, and could name another's.
    let in_runs = |column: &str| {
        format!(
            "({column}, host.3) GLOBAL IN {}",
            used("arrayJoin([run_id, parent_run_id]), machine")
        )
    };
    let narrower = |table: &str| match table {
        // What others have done in their name is on their bill.
        "resolved_usage" => format!("({is_theirs} OR owner = {} AND owner != '')", quote(name)),
        "resolved_owners" | "roster_periods" => is_theirs.clone(),
        "session_facts" | "tool_facts" | "timeline_facts" | "session_links" | "metric_facts" => {
            in_sessions("session_id")
        }
        "error_facts" | "session_event_facts" => in_sessions("origin.3"),
        "request_facts" => in_sessions(Table::Requests.session()),
        "note_facts" => {
            format!("({} OR session_id = '' AND {})", in_sessions("session_id"), in_runs("run_id"))
        }
        "run_facts" => in_runs("key"),
        "machine_facts" => on_machines.clone(),
        "machine_enrolments" => format!("machine GLOBAL IN {}", owned("machine")),
        "limit_days" | "limit_forecasts" => in_accounts("account"),
        // The views below narrow these, or they are the same for everyone.
        "limit_facts"
        | "insight_lists"
        | "workspace_contexts"
        | "plan_histories"
        | "pull_request_merges"
        | "workspace_settings"
        | "seat_histories"
        | "price_discounts" => "1".into(),
        _ => "0".into(),
    };
    let tables = of_workspace(workspace).into_iter().map(|(table, filter)| {
        let filter = format!("{filter} AND {}", narrower(&table));
        (table, filter)
    });
    let views = [
        ("account_keys", in_accounts("account_name")),
        ("account_plans", in_accounts("account")),
        ("account_people", format!("linked_person GLOBAL IN {}", used("person"))),
        ("merged_limits", in_accounts("account")),
        ("topical_insights", in_accounts("account")),
        ("project_keys", format!("project_name GLOBAL IN {}", used("project"))),
        ("merged_branches", format!("(project, branch) GLOBAL IN {}", used("project, branch"))),
    ];
    tables.chain(views.map(|(view, filter)| (view.to_owned(), filter))).collect()
}

/// The ledger as one reader sees it.
#[derive(Clone)]
pub struct Window {
    store: Store,
    filters: Option<Arc<str>>,
}

impl Store {
    pub async fn window(&self, sight: &Sight) -> Result<Window> {
        let database = self.backend.database();
        let filters = match sight {
            Sight::Ledger => return Ok(Window { store: self.clone(), filters: None }),
            Sight::Workspace(workspace) => of_workspace(workspace),
            Sight::Person { workspace, person } | Sight::Team { workspace, person, .. } => {
                let (name, own_team) = self.place_of(workspace, person).await?;
                let teams = match sight {
                    Sight::Team { teams, .. } if teams.is_empty() => &own_team[..],
                    Sight::Team { teams, .. } => teams,
                    _ => &[],
                };
                of_people(database, workspace, (person, &name), teams)
            }
        };
        let entry = |(table, filter): &(String, String)| {
            format!("{}: {}", quote(&format!("{database}.{table}")), quote(filter))
        };
        let map = format!("{{{}}}", Vec::from_iter(filters.iter().map(entry)).join(", "));
        Ok(Window { store: self.clone(), filters: Some(map.into()) })
    }

    /// Their name on the roster, and their team of today if they have one.
    async fn place_of(&self, workspace: &str, person: &str) -> Result<(String, Vec<String>)> {
        let select = Query::new(
            "SELECT (name, arrayMap(it -> it.3, arrayFilter( \
               it -> it.3 != '' AND toUnixTimestamp64Milli(now64(3)) BETWEEN it.1 AND it.2 - 1, spans))) \
             FROM roster_spans WHERE workspace = {workspace:String} AND person = {person:String}",
        );
        let select = select.bind("workspace", workspace).bind("person", person);
        Ok(self.column(select).await?.pop().unwrap_or_default())
    }
}

impl Window {
    /// See [`Store::read_in_turn`].
    pub async fn read(&self, query: Query) -> Result<Answer, StoreError> {
        self.store.read_in_turn(Query { table_filters: self.filters.clone(), ..query }).await
    }

    pub fn is_whole(&self) -> bool {
        self.filters.is_none()
    }
}
