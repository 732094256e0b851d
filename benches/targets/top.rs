//! What it costs to keep `top` open, with the work that it causes in the receiver.

use std::process::Command;
use std::time::Duration;

use jiff::Timestamp;

use crate::measure::{Process, print_header, seconds};
use crate::peers;
use crate::support::sessions::Transcript;
use crate::support::{Sandbox, eventually, succeed, variables};

const SPAN: Duration = Duration::from_secs(120);
const BETWEEN_REQUESTS: Duration = Duration::from_secs(5);

/// `top` in a terminal of 80 by 24, for as long as this lives.
struct Top<'a>(&'a Sandbox);

impl<'a> Top<'a> {
    fn open(sandbox: &'a Sandbox) -> Self {
        let (this, top) = (Self(sandbox), sandbox.command(&["top"]));
        let mut tmux = this.tmux(&["-f", "/dev/null", "new-session", "-d", "-x80", "-y24"]);
        tmux.envs(variables(&top));
        succeed(tmux.arg(top.get_program()).args(top.get_args()));
        this.wait_to_show("updated");
        this
    }

    fn tmux(&self, arguments: &[&str]) -> Command {
        let mut tmux = Command::new("/usr/bin/tmux");
        tmux.env_clear().arg("-u").arg("-S").arg(self.0.path("tmux")).args(arguments);
        tmux
    }

    fn wait_to_show(&self, text: &str) {
        let screen = || succeed(&mut self.tmux(&["capture-pane", "-p"]));
        eventually(text, || screen().contains(text).then_some(()));
    }

    fn process(&self) -> Process {
        Process(succeed(&mut self.tmux(&["display", "-p", "#{pane_pid}"])).trim().parse().unwrap())
    }
}

impl Drop for Top<'_> {
    fn drop(&mut self) {
        let _ = self.tmux(&["kill-server"]).status();
    }
}

/// Each process's share of a core, in percent, while `session` works if there is one.
fn shares<const N: usize>(processes: [Process; N], session: Option<&Transcript>) -> [f64; N] {
    let before = processes.map(Process::settled_cpu);
    let wall = seconds(|| {
        for _ in 0..SPAN.as_secs() / BETWEEN_REQUESTS.as_secs() {
            let now = Timestamp::now();
            session.inspect(|it| _ = it.request(&format!("r{}", now.as_millisecond()), now, 1));
            std::thread::sleep(BETWEEN_REQUESTS);
        }
    });
    std::array::from_fn(|index| 100.0 * (processes[index].cpu() - before[index]) / wall)
}

#[test]
fn top_open() {
    let (sandbox, history) = (Sandbox::new(), peers::history(2000));
    let folders = [history, sandbox.path("claude")];
    sandbox.write("tokenledger/config.toml", format!("claude_dirs = {folders:?}"));
    let session = sandbox.begin("claude", "live", "/work/live-project");
    session.request("first", Timestamp::now(), 1);
    let server = sandbox.start(&mut sandbox.command(&["up"]));
    eventually("the import", || server.log().contains("watching").then_some(()));
    server.text("SELECT count() FROM insights");
    let receiver = Process::receiver_of(&sandbox);

    print_header(&[
        "% of a core, on 2 GB",
        "`up` alone",
        "`up` with `top`",
        "`top`",
        "Added in all",
    ]);
    for (what, working) in [("Idle", None), ("A request every 5 s", Some(&session))] {
        let [alone] = shares([receiver], working);
        let top = Top::open(&sandbox);
        let [with_top, own] = shares([receiver, top.process()], working);
        let added = with_top - alone + own;
        println!("| {what} | {alone:.2} | {with_top:.2} | {own:.2} | {added:.2} |");
        let requests = server.text("SELECT count() FROM usage WHERE session_id = 'live'");
        top.wait_to_show("live-project");
        top.wait_to_show(&format!("${requests}.00"));
    }
}
