//! The demo's machines, projects, models, tools and skills, each with how often it comes up.

use fastrand::Rng;

pub struct Machine {
    pub name: &'static str,
    pub client_version: &'static str,
    pub exports_transcripts: bool,
    pub sends_telemetry: bool,
}

pub static MACHINES: [(u32, Machine); 4] = [
    (
        11,
        Machine {
            name: "laptop",
            client_version: "2.1.358",
            exports_transcripts: true,
            sends_telemetry: true,
        },
    ),
    (
        6,
        Machine {
            name: "desktop",
            client_version: "2.1.340",
            exports_transcripts: true,
            sends_telemetry: true,
        },
    ),
    (
        3,
        Machine {
            name: "build-server",
            client_version: "2.1.358",
            exports_transcripts: true,
            sends_telemetry: false,
        },
    ),
    (
        1,
        Machine {
            name: "devcontainer",
            client_version: "2.1.358",
            exports_transcripts: false,
            sends_telemetry: true,
        },
    ),
];

/// Each with its branches.
pub const PROJECTS: [(u32, (&str, &[&str])); 5] = [
    (8, ("storefront", &["main", "checkout-redesign", "fix/cart-totals"])),
    (6, ("billing-api", &["main", "usage-invoices", "postgres-17"])),
    (3, ("mobile-app", &["develop", "offline-sync"])),
    (2, ("infra", &["main"])),
    (1, ("dotfiles", &["main"])),
];

/// With the client's rates, in dollars per million tokens. The ledger uses its own price book.
pub struct Model {
    pub id: &'static str,
    pub input: f64,
    pub output: f64,
    pub cache_read: f64,
    pub ms_per_token: u64,
}

pub static OPUS: Model =
    Model { id: "claude-opus-5-5", input: 4.0, output: 20.0, cache_read: 0.2, ms_per_token: 16 };
pub static SONNET: Model =
    Model { id: "claude-sonnet-5", input: 2.0, output: 10.0, cache_read: 0.2, ms_per_token: 11 };
pub static HAIKU: Model = Model {
    id: "claude-haiku-4-5-20251001",
    input: 1.0,
    output: 5.0,
    cache_read: 0.1,
    ms_per_token: 6,
};
/// Not in the price book.
pub static PREVIEW: Model = Model { id: "claude-demo-preview", ..SONNET };

pub const TOOLS: [(u32, Option<&str>); 10] = [
    (24, Some("Read")),
    (22, Some("Bash")),
    (20, Some("Edit")),
    (9, Some("Grep")),
    (4, Some("Write")),
    (3, Some("Agent")),
    (1, Some("mcp__tracker__get_issue")),
    (1, Some("mcp__browser__take_screenshot")),
    (1, Some("WebFetch")),
    (15, None),
];
pub const SUBAGENT_TOOLS: [(u32, Option<&str>); 3] =
    [(5, Some("Read")), (3, Some("Grep")), (2, Some("Glob"))];

/// How much a tool gives back, or the user types, for a `size` from 0 to 1. It takes few values, so
/// that each can stand for a file.
pub fn answer_tokens(tool: Option<&str>, size: f64) -> u64 {
    let (least, most) = match tool {
        Some("Read") => (200, 5000),
        Some("Bash" | "Agent") => (40, 2600),
        Some("Grep" | "WebFetch") => (60, 1500),
        Some("mcp__tracker__get_issue") => (19_000, 24_000),
        Some("mcp__browser__take_screenshot") => (1600, 1600),
        _ => (30, 200),
    };
    least + (((size * 40.0).floor() / 40.0).powi(3) * (most - least) as f64) as u64
}

pub const SKILLS: [(u32, &str); 4] =
    [(5, ""), (3, "code-review"), (2, "write-tests"), (1, "release-notes")];
/// A session's title is one of these, and then its branch's or its project's name.
pub const TASKS: [(u32, &str); 5] = [
    (3, "Fix flaky tests in"),
    (3, "Add error handling to"),
    (2, "Review"),
    (2, "Speed up"),
    (1, "Update dependencies of"),
];

pub fn pick<'a, T>(rng: &mut Rng, choices: &'a [(u32, T)]) -> &'a T {
    let mut tickets = choices.iter().flat_map(|(weight, choice)| (0..*weight).map(move |_| choice));
    let drawn = rng.usize(..tickets.clone().count());
    tickets.nth(drawn).expect("drawn from the tickets")
}

pub fn hex(rng: &mut Rng, length: usize) -> String {
    (0..length).map(|_| rng.digit(16)).collect()
}

/// Of version 4, like Claude Code's. One of version 7 would be shown at another length.
pub fn uuid(rng: &mut Rng) -> String {
    let mut id = [8, 4, 4, 4, 12].map(|length| hex(rng, length)).join("-");
    id.replace_range(14..15, "4");
    id
}
