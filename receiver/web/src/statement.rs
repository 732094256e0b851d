//! A dashboard's query, with ClickHouse parameters in the place of Grafana's macros and variables.

use std::collections::{BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde::Deserialize;
use tokenledger_store::Query;

const MACROS: [(&str, &str); 3] = [
    ("$__fromTime", "toDateTime({from:UInt32})"),
    ("$__toTime", "toDateTime({to:UInt32})"),
    ("'${__timezone}'", "{timezone:String}"),
];

/// What a viewer has chosen. It is all that a browser has a say in.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Choices {
    /// The first and the last second of the range, in Unix time.
    from: u32,
    to: u32,
    timezone: String,
    /// Names as links and filters carry them. A variable that is left out is at All.
    #[serde(default)]
    variables: HashMap<String, Vec<String>>,
}

pub(crate) struct Statement {
    sql: String,
    variables: BTreeSet<String>,
}

impl Statement {
    pub(crate) fn new(grafana_sql: &str) -> Self {
        static LIST: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r"\[\$\{(\w+):sqlstring\}\]").expect("a valid pattern"));
        let mut variables = BTreeSet::new();
        let sql = LIST.replace_all(grafana_sql, |found: &Captures<'_>| {
            variables.insert(found[1].to_owned());
            format!("{{var_{}:Array(String)}}", &found[1])
        });
        let sql = MACROS.iter().fold(sql.into_owned(), |sql, (name, ours)| sql.replace(name, ours));
        Self { sql, variables }
    }

    pub(crate) fn bind(&self, choices: &Choices) -> Query {
        let query = Query::new(&self.sql)
            .bind("from", choices.from)
            .bind("to", choices.to)
            .bind("timezone", &choices.timezone);
        self.variables.iter().fold(query, |query, variable| {
            let keys = choices.variables.get(variable).into_iter().flatten();
            query.bind_names(&format!("var_{variable}"), &Vec::from_iter(keys.map(|key| name(key))))
        })
    }
}

/// Undoes `key` in `dashboards/src/kit/sql.py`, which escapes a name for Grafana's sake.
fn name(key: &str) -> String {
    let parts = key.split(r"\\").map(|part| part.replace(r"\x24", "$").replace(r"\N", ""));
    Vec::from_iter(parts).join(r"\")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::definitions::DEFINITIONS;

    #[test]
    fn a_key_gives_its_name_back() {
        let keys = [r"C:\\New", r"\N", r"\\N", r"\x24{a}", r"\\x24", r"\\\x24", "it's"];
        assert_eq!(keys.map(name), [r"C:\New", "", r"\N", "${a}", r"\x24", r"\$", "it's"]);
    }

    #[test]
    fn no_shipped_query_keeps_a_macro() {
        for Statement { sql, .. } in DEFINITIONS.panels.values().chain(DEFINITIONS.options.values())
        {
            assert!(!sql.contains("$__") && !sql.contains("${"), "{sql}");
        }
    }
}
