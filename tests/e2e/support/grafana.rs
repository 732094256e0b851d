//! Runs a dashboard's queries as Grafana and its ClickHouse plugin would.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{Server, read_json};

fn folder() -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("dashboards")
}

/// The `NAME` of every `dashboards/NAME.json`.
pub fn dashboard_names() -> Vec<String> {
    let files = fs::read_dir(folder()).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> =
        files.filter_map(|file| Some(file.to_str()?.strip_suffix(".json")?.to_owned())).collect();
    names.sort();
    names
}

/// A dashboard as a viewer has it open.
pub struct Dashboard<'a> {
    server: &'a Server,
    name: String,
    json: Value,
    range: (Timestamp, Timestamp),
    zone: &'a str,
    /// What `${name:sqlstring}` stands for.
    variables: BTreeMap<String, String>,
}

struct Frame {
    /// Names and types.
    columns: Vec<(String, String)>,
    rows: Vec<Vec<Value>>,
}

impl<'a> Dashboard<'a> {
    /// In UTC, with each variable at All or else at its first option.
    pub fn open(server: &'a Server, name: &str, range: (Timestamp, Timestamp)) -> Self {
        let json = read_json(folder().join(format!("{name}.json")));
        let variables = list(&json["templating"]["list"]).iter();
        let all = |variable: &Value| {
            Some((text(&variable["name"]).into(), variable["allValue"].as_str()?.into()))
        };
        let variables = variables.filter_map(all).collect();
        Self { server, name: name.into(), json, range, zone: "utc", variables }.with_first_options()
    }

    /// Sets each variable that has no All to the first option that the others leave it.
    pub fn with_first_options(mut self) -> Self {
        for variable in list(&self.json["templating"]["list"]) {
            if variable["allValue"].is_null() {
                let name = text(&variable["name"]);
                let value = quoted(self.options(name).first().map_or("", |(value, _)| value));
                self.variables.insert(name.to_owned(), value);
            }
        }
        self
    }

    pub fn in_zone(self, zone: &'a str) -> Self {
        Self { zone, ..self }
    }

    /// Picks options from a drop-down by the labels that it shows.
    #[track_caller]
    pub fn choose(mut self, variable: &str, labels: &[&str]) -> Self {
        let options = self.options(variable);
        let value = |label: &&str| match options.iter().find(|(_, shown)| shown == label) {
            Some((value, _)) => quoted(value),
            None => panic!("{label:?} is not among {options:?}"),
        };
        self.variables
            .insert(variable.into(), labels.iter().map(value).collect::<Vec<_>>().join(","));
        self
    }

    /// A drop-down's values and labels.
    pub fn options(&self, variable: &str) -> Vec<(String, String)> {
        let variables = list(&self.json["templating"]["list"]);
        let variable = variables.iter().find(|found| found["name"] == variable).unwrap();
        let rows = self.run(text(&variable["query"])).rows;
        rows.iter().map(|row| (text(&row[0]).into(), text(&row[1]).into())).collect()
    }

    /// Checks a panel's shape and rows. Cells are joined by ` | `, numbers rounded to four
    /// places and NULL is `-`. A `*` stands for a cell that depends on the clock, and a closing
    /// `...` for the remaining cells.
    #[track_caller]
    pub fn shows(&self, title: &str, expected: &[&str]) -> &Self {
        let row = |(index, mut cells): (usize, Vec<String>)| {
            let wanted: Vec<&str> = expected.get(index).unwrap_or(&"").split(" | ").collect();
            for (cell, wanted) in cells.iter_mut().zip(&wanted) {
                if matches!(*wanted, "*" | "...") {
                    *cell = (*wanted).into();
                }
            }
            if wanted.last() == Some(&"...") {
                cells.truncate(wanted.len());
            }
            cells.join(" | ")
        };
        let shown: Vec<String> = self.rows(title).into_iter().enumerate().map(row).collect();
        assert_eq!(shown, expected, "{}: {title}", self.name);
        self
    }

    /// A panel's cells, written as for [`Self::shows`].
    #[track_caller]
    pub fn rows(&self, title: &str) -> Vec<Vec<String>> {
        let panel = self.panels().find(|panel| panel["title"] == title);
        let frame = self.draw(panel.unwrap_or_else(|| panic!("{} has no {title:?}", self.name)));
        frame.rows.iter().map(|row| row.iter().map(cell).collect()).collect()
    }

    /// Runs every panel's query, and checks that Grafana could draw what it gives.
    pub fn draw_all(&self) {
        self.panels().for_each(|panel| drop(self.draw(panel)));
    }

    /// Runs the query of every drop-down that `seen` does not have yet.
    pub fn list_all_options(&self, seen: &mut Vec<String>) {
        for sql in self.statements().into_iter().take(list(&self.json["templating"]["list"]).len())
        {
            if !seen.contains(&sql) {
                self.server.query(&sql, "Null");
                seen.push(sql);
            }
        }
    }

    /// What Grafana sends when the dashboard is opened: its variables' queries and its panels'.
    pub fn statements(&self) -> Vec<String> {
        let variables =
            list(&self.json["templating"]["list"]).iter().map(|variable| &variable["query"]);
        let panels = self.panels().map(|panel| &panel["targets"][0]["rawSql"]);
        variables.chain(panels).map(|sql| self.expand(text(sql))).collect()
    }

    pub fn ids_and_titles(&self) -> Vec<(u64, String)> {
        let named = |panel: &Value| (panel["id"].as_u64().unwrap(), text(&panel["title"]).into());
        self.panels().map(named).collect()
    }

    /// With those of the collapsed rows.
    fn panels(&self) -> impl Iterator<Item = &Value> {
        list(&self.json["panels"]).iter().flat_map(|panel| match panel["panels"].as_array() {
            Some(inner) => inner.as_slice(),
            None => std::slice::from_ref(panel),
        })
    }

    fn draw(&self, panel: &Value) -> Frame {
        let frame = self.run(text(&panel["targets"][0]["rawSql"]));
        if let Err(fault) = frame.suits(panel) {
            panic!(
                "{}: {}: {fault}\n{:?}\n{:?}",
                self.name, panel["title"], frame.columns, frame.rows
            );
        }
        frame
    }

    fn expand(&self, sql: &str) -> String {
        static VARIABLE: std::sync::LazyLock<Regex> =
            std::sync::LazyLock::new(|| Regex::new(r"\$\{(\w+):sqlstring\}").unwrap());
        let sql = VARIABLE
            .replace_all(sql, |found: &Captures| self.variables[&found[1]].clone())
            .replace("${__timezone}", self.zone)
            .replace("$__fromTime", &format!("toDateTime({})", self.range.0.as_second()))
            // Grafana's ranges end with their last second.
            .replace("$__toTime", &format!("toDateTime({})", self.range.1.as_second() - 1));
        assert!(!sql.contains("$__") && !sql.contains("${"), "an unknown macro in {sql}");
        sql
    }

    fn run(&self, sql: &str) -> Frame {
        // Unlike the JSON formats, this one tells NaN from NULL.
        let strings = self.server.query(&self.expand(sql), "JSONCompactStrings");
        let answer: Value = serde_json::from_str(&strings).unwrap();
        let column =
            |meta: &Value| (text(&meta["name"]).to_owned(), text(&meta["type"]).to_owned());
        Frame {
            columns: list(&answer["meta"]).iter().map(column).collect(),
            rows: list(&answer["data"]).iter().map(|row| list(row).to_vec()).collect(),
        }
    }
}

const NULL: &str = "ᴺᵁᴸᴸ";

impl Frame {
    fn suits(&self, panel: &Value) -> Result<(), String> {
        let require = |holds: bool, fault: &str| if holds { Ok(()) } else { Err(fault.to_owned()) };
        let has = |name: &str| self.columns.iter().any(|(column, _)| column == name);
        let kinds: String = self.columns.iter().map(|(_, type_name)| kind(type_name)).collect();
        require(!kinds.contains('?'), "a column would be shown as JSON")?;
        for (value, kind) in self.rows.iter().flat_map(|row| row.iter().zip(kinds.chars())) {
            let value = text(value);
            require(
                kind != 'n' || !(value.contains("nan") || value.contains("inf")),
                "not a number",
            )?;
            require(kind != 't' || !value.starts_with("1970"), "a time of no rows")?;
        }

        let config = &panel["fieldConfig"];
        for matcher in list(&config["overrides"]).iter().map(|rule| &rule["matcher"]) {
            let name = text(&matcher["options"]);
            let is_known = matcher["id"] != "byName" || has(name) || has("series");
            require(is_known, &format!("there is no column {name:?} to style"))?;
        }
        for rest in config.to_string().split("__data.fields.").skip(1) {
            require(has(rest.split(':').next().unwrap()), "a link needs a column that is missing")?;
        }

        match text(&panel["type"]) {
            "stat" | "bargauge" if panel["options"]["reduceOptions"]["values"] == true => {
                require(kinds == "sn" && has("value"), "each row must be a name and a value")
            }
            "stat" => require(self.rows.len() <= 1, "a stat shows one row"),
            "trend" => {
                let times = self.rows.iter().map(|row| text(&row[0]).parse::<i64>().unwrap());
                require(times.is_sorted_by(|one, next| one < next), "times must ascend")
            }
            "timeseries" | "state-timeline" => {
                let is_wide =
                    kinds.strip_prefix('t').is_some_and(|rest| !rest.contains(['s', 't']));
                require(is_wide || (kinds == "tsn" && has("series")), "a chart has other columns")?;
                let times: Vec<&str> = self.rows.iter().map(|row| text(&row[0])).collect();
                require(times.is_sorted() && !times.contains(&NULL), "times must ascend")?;
                let repeats = self.rows.windows(2).any(|pair| pair[0][..2] == pair[1][..2]);
                require(is_wide || !repeats, "a series has two values at one time")
            }
            _ => Ok(()),
        }
    }
}

/// What the plugin makes of a type: a `t`ime, a `s`tring, a `n`umber, or something else.
fn kind(type_name: &str) -> char {
    let has = |parts: &[&str]| parts.iter().any(|part| type_name.contains(part));
    if has(&["Array", "Map", "Tuple", "Variant", "Nothing", "AggregateFunction"]) {
        '?'
    } else if has(&["Date"]) {
        't'
    } else if has(&["String", "Enum", "Bool"]) {
        's'
    } else {
        'n'
    }
}

fn cell(value: &Value) -> String {
    match (text(value), text(value).parse::<f64>()) {
        (NULL, _) => "-".into(),
        (plain, Ok(number)) if plain.contains('.') => ((number * 1e4).round() / 1e4).to_string(),
        (plain, _) => plain.strip_suffix(".000").unwrap_or(plain).into(),
    }
}

/// Grafana's `sqlstring` format, which leaves backslashes as they are.
fn quoted(value: &str) -> String {
    format!("'{}'", value.replace('\'', "''").replace('"', "\\\""))
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
