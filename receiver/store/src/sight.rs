//! How much of the ledger a reader may see.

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
