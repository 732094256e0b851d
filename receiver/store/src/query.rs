//! A statement with its parameters, and the two ways that users' text gets into one.

#[derive(Debug, Clone)]
pub struct Query {
    pub sql: String,
    /// Values for `{name:Type}`, already in ClickHouse's escaped form.
    pub parameters: Vec<(String, String)>,
    /// ClickHouse settings that a reader asked for. A back end may ignore any of them.
    pub settings: Vec<(String, String)>,
    /// Any ClickHouse output format.
    pub format: String,
    /// It may miss the last few seconds, and so need not wait for them.
    pub is_for_dashboard: bool,
    /// A reader's `additional_table_filters`. A back end that cannot apply them must fail.
    pub(crate) table_filters: Option<std::sync::Arc<str>>,
}

impl Query {
    pub fn new(sql: impl Into<String>) -> Self {
        Self {
            sql: sql.into(),
            parameters: Vec::new(),
            settings: Vec::new(),
            format: "TabSeparated".into(),
            is_for_dashboard: false,
            table_filters: None,
        }
    }

    /// Gives `{name:Type}` a value, which stays a value whatever it holds.
    pub fn bind(mut self, name: &str, value: impl ToString) -> Self {
        self.parameters.push((name.to_owned(), escape(&value.to_string())));
        self
    }

    /// Gives `{name:Array(Type)}` a list of numbers.
    pub(crate) fn bind_list(
        self,
        name: &str,
        numbers: &[impl Into<i128> + std::fmt::Debug],
    ) -> Self {
        self.bind(name, format!("{numbers:?}").replace(' ', ""))
    }

    /// Gives `{name:Array(String)}` a list of texts.
    pub fn bind_names<'a>(
        mut self,
        name: &str,
        texts: impl IntoIterator<Item = &'a String>,
    ) -> Self {
        self.parameters.push((name.to_owned(), format!("[{}]", quoted(texts))));
        self
    }

    pub fn format(mut self, format: impl Into<String>) -> Self {
        self.format = format.into();
        self
    }
}

impl<T: Into<String>> From<T> for Query {
    fn from(sql: T) -> Self {
        Self::new(sql)
    }
}

/// `text` as one tab-separated field.
fn escape(text: &str) -> String {
    text.replace('\\', r"\\")
        .replace('\t', r"\t")
        .replace('\n', r"\n")
        .replace('\r', r"\r")
        .replace('\0', r"\0")
}

/// `text` as a SQL string literal, for definitions, which take no parameters.
pub fn quote(text: &str) -> String {
    format!("'{}'", escape(text).replace('\'', r"\'"))
}

/// `texts` as SQL string literals, with commas between.
pub fn quoted<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    Vec::from_iter(texts.into_iter().map(|text| quote(text))).join(", ")
}
