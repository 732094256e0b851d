//! Parts that are damaged, gone, or merged away.

use std::fs::{self, File};

use super::harm::{self, Harm, children, parts};
use super::{MARKS, REQUESTS, copy, data, examine, filled, listing, open, upload};
use crate::support::watcher::request_line;
use crate::support::{Sandbox, eventually, fail};

const FACTS: &str = "SELECT * FROM request_facts FORMAT Null";
const LOSS: &str = "1000 rows of request_facts (2026-08-12)";

#[test]
fn a_truncated_part_is_reported_once_and_shown_until_its_remains_are_deleted() {
    let sandbox = filled();
    let marks = open(&sandbox).marks;
    assert!(examine(&sandbox, &["doctor"]).1.starts_with("ok"));
    Harm::Halve.to(&parts(&sandbox, "request_facts")[0].join("data.bin"));

    let before = listing(&data(&sandbox));
    let (is_well, found) = examine(&sandbox, &["doctor"]);
    assert!(!is_well && found.contains(LOSS) && found.contains("doctor --repair"), "{found}");
    assert_eq!(listing(&data(&sandbox)), before);

    let first = open(&sandbox);
    assert!(first.said.contains(LOSS), "{first:?}");
    assert_eq!((first.requests, first.marks), (0, marks + 1));
    let second = open(&sandbox);
    assert_eq!((second.marks, second.said.as_str()), (marks + 1, ""));

    let is_shown = |command| {
        let (is_well, found) = examine(&sandbox, &[command]);
        is_well && found.contains(&format!("warn lost {LOSS}"))
    };
    assert!(is_shown("doctor") && is_shown("status"));
    let _server = sandbox.serve();
    assert!(is_shown("doctor") && is_shown("status"));
    let set_aside = data(&sandbox).join("ledger/set-aside");
    assert!(listing(&set_aside).iter().any(|(file, _)| file.ends_with("data.bin")));
    fs::remove_dir_all(set_aside).unwrap();
    assert!(!is_shown("doctor"));
}

#[test]
fn a_deletion_takes_the_remains_and_leaves_the_record_of_the_loss() {
    let sandbox = filled();
    Harm::Halve.to(&parts(&sandbox, "request_facts")[0].join("data.bin"));
    open(&sandbox);
    let set_aside = data(&sandbox).join("ledger/set-aside");
    let before = listing(&set_aside);
    assert!(before.iter().any(|(file, _)| file.ends_with("data.bin")));

    // No such row is in the ledger, but one may be in what it lost.
    assert!(sandbox.say("delete --request lost --dry-run").contains("all that was set aside"));
    assert_eq!(listing(&set_aside), before);
    sandbox.say("delete --request lost --yes");
    let left = listing(&set_aside);
    assert!(matches!(&left[..], [(file, _)] if file.ends_with("losses.json")), "{left:?}");
    assert!(examine(&sandbox, &["doctor"]).1.contains(LOSS));
    assert_eq!(sandbox.say("delete --request lost --yes"), "No rows match.");

    // A receiver that starts later, and a retention, take only what is older.
    let [later, expired] = ["29990101T000000.000000", "20240101T000000.000000"].map(|name| {
        sandbox.write(set_aside.join(name).join("request_facts/all_1_1_0/data.bin"), "rows")
    });
    sandbox.serve().stop();
    assert!(later.exists() && !expired.exists(), "it is older than the deletion");
    let sandbox = Sandbox::new();
    let [later, expired] = ["29990101T000000.000000", "20240101T000000.000000"].map(|name| {
        sandbox.write(format!("tokenledger/data/ledger/set-aside/{name}/rows/data.bin"), "rows")
    });
    sandbox.say("retention 30 --yes");
    assert!(later.exists() && !expired.exists(), "it is older than the period");
}

#[test]
fn any_harm_to_any_file_of_many_parts_at_once_costs_only_those_parts() {
    let sandbox = filled();
    let (marks, part) = (open(&sandbox).marks, parts(&sandbox, "request_facts").remove(0));
    let partition = part.file_name().unwrap().to_str().unwrap().split('_').next().unwrap();
    let mut victims = Vec::new();
    for file in children(&part) {
        for harm in Harm::ALL {
            let number = victims.len() + 2;
            let victim = part.with_file_name(format!("{partition}_{number}_{number}_0"));
            copy("-R", &part, &victim);
            victims.push((victim.join(file.file_name().unwrap()), harm));
        }
    }
    victims.iter().for_each(|(file, harm)| harm.to(file));
    let opening = open(&sandbox);
    assert!(opening.said.contains("rows of request_facts"), "{opening:?}");
    assert_eq!((opening.requests, opening.marks), (1000, marks + 1));
    // Whatever was kept can be read whole.
    sandbox.run(&["query", "SELECT * FROM request_facts FORMAT Null"]);
    assert!(examine(&sandbox, &["doctor"]).0);
}

#[test]
fn parts_of_every_table_are_missed_even_if_the_receiver_was_killed() {
    let sandbox = Sandbox::new();
    let server = sandbox.serve();
    assert_eq!(upload(&server, 1000), 200);
    drop(server);
    let mut emptied = Vec::new();
    for table in children(&harm::table_folder(&sandbox, "")) {
        let table = table.file_name().unwrap().to_str().unwrap();
        for part in parts(&sandbox, table) {
            fs::remove_dir_all(part).unwrap();
            let is_derived =
                ["resolve", "limit_days", "limit_forecasts", "insight", "price", "ledger_settings"]
                    .iter()
                    .any(|start| table.starts_with(start));
            emptied.extend((!is_derived).then(|| format!(" of {table}")));
        }
    }
    let opening = open(&sandbox);
    assert!(opening.said.contains(LOSS) && opening.marks > 0, "{opening:?}");
    assert!(emptied.iter().all(|table| opening.said.contains(table)), "{opening:?}");
    assert_eq!(upload(&sandbox.serve(), 5), 200);
    assert_eq!(open(&sandbox).requests, 5);
}

#[test]
fn random_harm_never_keeps_a_ledger_shut_or_goes_unsaid() {
    let (sandbox, mut random) = (filled(), fastrand::Rng::with_seed(1));
    for _ in 0..4 {
        let before = open(&sandbox);
        let done = harm::a_random_part(&sandbox, &mut random).unwrap();
        let after = open(&sandbox);
        let has_lost = after.requests < before.requests;
        assert_eq!(after.said.contains("has lost"), has_lost, "{done}: {after:?}");
        assert_eq!(after.marks, before.marks + u64::from(has_lost), "{done}");
        let server = sandbox.serve();
        assert_eq!(upload(&server, 10), 200);
        server.stop();
    }
}

#[test]
fn damage_to_what_is_derived_loses_nothing() {
    let sandbox = filled();
    for table in ["resolved_usage", "limit_days", "price_rates"] {
        parts(&sandbox, table).iter().for_each(|part| Harm::Halve.to(&part.join("data.bin")));
    }
    let opening = open(&sandbox);
    assert!(opening.requests == 1000 && !opening.said.contains("lost"), "{opening:?}");
    assert_eq!(
        sandbox.ask("SELECT sum(requests), (SELECT count() > 100 FROM price_rates) FROM blocks"),
        "1000 1"
    );
    assert!(examine(&sandbox, &["doctor"]).0);
    assert!(!data(&sandbox).join("ledger/set-aside").exists(), "a deletion would not reach it");
}

#[test]
fn what_is_derived_is_filled_again_even_if_the_epochs_are_lost_too() {
    let sandbox = filled();
    for table in ["resolved_usage", "ledger_marks"] {
        parts(&sandbox, table).iter().for_each(|part| fs::remove_dir_all(part).unwrap());
    }
    assert_eq!(open(&sandbox).requests, 1000);
}

/// As a failing disk does it: the file's size and time stay.
fn rot(sandbox: &Sandbox) {
    let file = parts(sandbox, "request_facts")[0].join("data.bin");
    let modified = file.metadata().unwrap().modified().unwrap();
    Harm::Zero.to(&file);
    File::options().write(true).open(file).unwrap().set_modified(modified).unwrap();
}

#[test]
fn damage_that_only_a_query_meets_names_the_repair_which_mends_it() {
    let sandbox = filled();
    let marks = open(&sandbox).marks;
    rot(&sandbox);
    let said = fail(&mut sandbox.command(&["query", FACTS]));
    assert!(said.contains("tokenledger doctor --repair"), "{said}");
    let (is_well, found) = examine(&sandbox, &["doctor"]);
    assert!(!is_well && found.contains(LOSS), "{found}");

    let server = sandbox.serve();
    assert!(fail(&mut sandbox.command(&["doctor", "--repair"])).contains("stop the receiver"));
    server.stop();
    let (is_well, found) = examine(&sandbox, &["doctor", "--repair"]);
    assert!(is_well && found.contains(LOSS), "{found}");
    let opening = open(&sandbox);
    assert_eq!((opening.requests, opening.marks), (0, marks + 1));
}

#[test]
fn a_running_receiver_mends_its_ledger() {
    let sandbox = filled();
    let marks = open(&sandbox).marks;
    let server = sandbox.serve();
    let is_renewed = |times: u64| {
        let output = sandbox.command(&["query", MARKS]).output().unwrap();
        (output.stdout == format!("{}\n", marks + times).as_bytes()).then_some(())
    };
    rot(&sandbox);
    assert!(fail(&mut sandbox.command(&["query", FACTS])).contains("doctor --repair"));
    eventually("the rot to be set aside", || is_renewed(1));
    assert!(server.log().contains(LOSS), "{}", server.log());

    // Nothing reads this one.
    assert_eq!(upload(&server, 30), 200);
    fs::remove_dir_all(&parts(&sandbox, "request_facts")[0]).unwrap();
    eventually("the part to be missed", || is_renewed(2));
    assert!(server.log().contains("30 rows of request_facts"), "{}", server.log());
    assert_eq!((upload(&server, 5), server.text(REQUESTS).as_str()), (200, "5"));
    server.stop();
}

#[test]
fn a_renewal_that_a_failed_open_left_undone_is_made_by_the_next() {
    let sandbox = filled();
    let marks = open(&sandbox).marks;
    Harm::Delete.to(&parts(&sandbox, "request_facts")[0].join("data.bin"));
    // The engine cannot start without its settings, which is after the loss has been noticed.
    let settings = data(&sandbox).join("ledger/users.xml");
    fs::remove_file(&settings).and_then(|()| fs::create_dir(&settings)).unwrap();
    assert!(fail(&mut sandbox.command(&["query", REQUESTS])).contains(LOSS));
    fs::remove_dir(settings).unwrap();
    let opening = open(&sandbox);
    assert_eq!((opening.marks, opening.said.as_str()), (marks + 1, ""));
}

#[test]
fn kills_deletions_and_half_written_parts_raise_no_alarm() {
    let sandbox = filled();
    let marks = open(&sandbox).marks;
    let server = sandbox.serve();
    sandbox.say("delete --machine laptop --yes");
    (0..12).for_each(|_| assert_eq!(upload(&server, 1), 200));
    drop(server);
    assert_eq!(open(&sandbox).said, "");

    let part = parts(&sandbox, "workspace_settings").remove(0);
    for name in ["tmp_insert_all_2_2_0", "tmp_merge_all_1_2_2", "all_1_1_9"] {
        copy("-R", &part, &part.with_file_name(name));
        Harm::Empty.to(&part.with_file_name(name).join("data.bin"));
    }
    let opening = open(&sandbox);
    assert_eq!((opening.marks, opening.said.as_str()), (marks, ""));
    assert_eq!(examine(&sandbox, &["doctor"]).1.lines().count(), 1);
}

/// What the engine can leave, with no error, when the disk fills in the middle of a write.
#[test]
fn an_unfinished_insert_or_merge_under_a_running_receiver_costs_nothing() {
    let sandbox = filled();
    let (marks, part) = (open(&sandbox).marks, parts(&sandbox, "request_facts").remove(0));
    let partition = part.file_name().unwrap().to_str().unwrap().split('_').next().unwrap();
    let (server, staged) = (sandbox.serve(), sandbox.path("staged"));
    for name in [format!("{partition}_1_1_9"), format!("{partition}_50_50_1")] {
        let broken = part.with_file_name(name);
        copy("-R", &part, &staged);
        children(&staged).iter().for_each(|file| Harm::Empty.to(file));
        fs::rename(&staged, &broken).unwrap();
        assert!(upload(&server, 1) == 503 || !broken.exists(), "taken beside a broken part");
        eventually("it to be set aside", || (!broken.exists()).then_some(()));
        eventually("an upload to be taken", || (upload(&server, 1) == 200).then_some(()));
    }
    assert!(!server.log().contains("has lost"), "{}", server.log());
    server.stop();
    let opening = open(&sandbox);
    assert!(opening.requests >= 1002 && opening.marks == marks, "{opening:?}");
}

#[test]
fn short_runs_leave_no_merged_parts_behind() {
    const RUNS: usize = 16;
    let sandbox = Sandbox::new();
    for run in 0..RUNS {
        sandbox.append("claude/projects/shop/a.jsonl", &request_line(&run.to_string()));
        sandbox.run(&["up", "--once"]);
    }
    let on_disk = parts(&sandbox, "request_facts");
    let rows = |part: &std::path::PathBuf| -> usize {
        fs::read_to_string(part.join("count.txt")).unwrap().parse().unwrap()
    };
    assert_eq!(on_disk.iter().map(rows).sum::<usize>(), RUNS, "{on_disk:?}");
    assert!(on_disk.len() < RUNS, "{on_disk:?}");
    let opening = open(&sandbox);
    assert_eq!((opening.requests, opening.said.as_str()), (RUNS as u64, ""));
}

#[test]
fn doctor_makes_no_ledger() {
    let sandbox = Sandbox::new();
    for command in [&["doctor"][..], &["doctor", "--repair"]] {
        assert_eq!(examine(&sandbox, command).1, "");
    }
    assert!(!data(&sandbox).exists());
}

#[test]
fn exporters_send_again_what_damage_took_but_not_what_was_deleted() {
    let home = Sandbox::new();
    ["kept", "secret"].into_iter().for_each(|id| home.make_request(id));
    home.say("up --once");
    home.say("delete --request secret --yes");
    for table in ["request_facts", "deleted_keys"] {
        parts(&home, table).iter().for_each(|part| Harm::Halve.to(&part.join("data.bin")));
    }
    let said = home.remarks("up --once");
    assert!(
        said.contains("1 row of request_facts") && said.contains("Sending history again"),
        "{said}"
    );
    assert_eq!(home.ask("SELECT request_id FROM usage"), "kept");
}
