//! The shipped dashboards, split into what a browser gets and the queries that stay here.

use std::collections::HashMap;
use std::sync::LazyLock;

use serde_json::Value;

use crate::statement::Statement;

macro_rules! shipped {
    ($($name:literal),+) => {
        &[$(($name, include_str!(concat!("../../../dashboards/", $name, ".json")))),+]
    };
}

/// Each dashboard's name and its Grafana JSON, in the order of the navigation.
pub const DASHBOARDS: &[(&str, &str)] = shipped![
    "overview",
    "limits",
    "plan",
    "sessions",
    "session",
    "run",
    "projects",
    "models",
    "tools",
    "agents",
    "machines",
    "people",
    "chargeback"
];

pub(crate) static DEFINITIONS: LazyLock<Definitions> = LazyLock::new(Definitions::read);

#[derive(Default)]
pub(crate) struct Definitions {
    /// All the dashboards without their SQL, as a JSON object by name.
    pub(crate) for_browsers: String,
    /// By dashboard and panel id.
    pub(crate) panels: HashMap<(String, u64), Statement>,
    /// The queries that fill the filters, by dashboard and variable.
    pub(crate) options: HashMap<(String, String), Statement>,
}

impl Definitions {
    fn read() -> Self {
        let (mut all, mut shown) = (Self::default(), serde_json::Map::new());
        for &(name, json) in DASHBOARDS {
            let mut dashboard: Value = serde_json::from_str(json).expect("a dashboard is JSON");
            for variable in items(&mut dashboard["templating"]["list"]) {
                let key = (name.to_owned(), text(&variable["name"]).to_owned());
                all.options.insert(key, Statement::new(text(&variable["query"].take())));
            }
            all.take_panels(name, &mut dashboard);
            shown.insert(name.to_owned(), dashboard);
        }
        Self { for_browsers: Value::from(shown).to_string(), ..all }
    }

    /// `parent` is a dashboard, or a collapsed row of one.
    fn take_panels(&mut self, name: &str, parent: &mut Value) {
        for panel in parent.get_mut("panels").into_iter().flat_map(items) {
            if let Some(targets) = panel.get_mut("targets").map(Value::take) {
                let key = (name.to_owned(), panel["id"].as_u64().expect("a panel has an id"));
                self.panels.insert(key, Statement::new(text(&targets[0]["rawSql"])));
            }
            self.take_panels(name, panel);
        }
    }
}

fn items(list: &mut Value) -> &mut Vec<Value> {
    list.as_array_mut().expect("dashboards/build.py writes a list here")
}

fn text(value: &Value) -> &str {
    value.as_str().expect("dashboards/build.py writes text here")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn every_dashboard_is_served_and_none_with_its_sql() {
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../dashboards"));
        let files = folder.unwrap().map(|file| file.unwrap().file_name().into_string().unwrap());
        assert_eq!(
            BTreeSet::from_iter(files.filter(|file| file.ends_with(".json"))),
            BTreeSet::from_iter(DASHBOARDS.iter().map(|(name, _)| format!("{name}.json"))),
        );
        let queries = DASHBOARDS.iter().map(|(_, json)| json.matches("\"rawSql\"").count());
        assert_eq!(DEFINITIONS.panels.len(), queries.sum::<usize>());
        assert!(!DEFINITIONS.for_browsers.contains("SELECT"));
    }
}
