//! Records two concurrent tasks of an agent, each for its own customer. The counts stand in for
//! those in an API's answers.
//!
//! With `tokenledger up` running:
//!
//!     tokenledger run --agent triage -- cargo run --example triage
//!     tokenledger report agents --by attr:customer
//!
//! Any arguments are run as a child process under each task.

use std::process::Command;

use tokenledger_agent::{Call, Context, Outcome, Run};

async fn classify(issue_tokens: u64) {
    tokio::task::yield_now().await;
    Call::new("anthropic", "claude-haiku-4-5")
        .input(issue_tokens)
        .cache_read(2000)
        .output(40)
        .record();
}

async fn triage(customer: &'static str, issue_tokens: u64) {
    let run = Run::start(Context::current().task_type("classify").attr("customer", customer));
    run.context().scope(classify(issue_tokens)).await;

    let mut arguments = std::env::args_os().skip(1);
    let succeeded = arguments.next().is_none_or(|program| {
        let status = Command::new(program).args(arguments).envs(run.context().child_env()).status();
        status.is_ok_and(|status| status.success())
    });
    run.finish(if succeeded { Outcome::Success } else { Outcome::Failure });
}

#[tokio::main]
async fn main() {
    tokio::join!(triage("acme", 700), triage("globex", 1100));
    if !tokenledger_agent::flush() {
        eprintln!("The calls could not be sent.");
    }
}
