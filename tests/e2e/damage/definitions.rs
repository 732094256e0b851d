//! Files that hold no rows, and copies of a whole ledger.

use std::fs::{self, File};

use super::harm::{Harm, parts, table_folder};
use super::{REQUESTS, copy, data, engine_folder, examine, filled, listing, open, upload};
use crate::support::{Sandbox, fail, fixtures};

#[test]
fn views_and_the_engines_own_files_are_made_again_without_a_word() {
    let sandbox = filled();
    let (marks, engine) = (open(&sandbox).marks, engine_folder(&sandbox));
    for harm in Harm::ALL {
        fs::write(engine.join("status"), "PID: 1\n").unwrap();
        fs::write(table_folder(&sandbox, "tool_facts").join("mutation_1.txt"), "format").unwrap();
        let extra = parts(&sandbox, "request_facts")[0].join("default_compression_codec.txt");
        fs::write(&extra, "CODEC(LZ4)").unwrap();
        harm.to(&extra);
        for file in [
            "metadata/ledger/usage.sql",
            "metadata/ledger/workspaces.sql",
            "data/ledger/request_facts/format_version.txt",
            "status",
            "../config.xml",
            "../users.xml",
        ] {
            harm.to(&engine.join(file));
        }
        let opening = open(&sandbox);
        let found = (opening.requests, opening.marks, opening.said.as_str());
        assert_eq!(found, (1000, marks, ""), "{harm:?}");
    }
}

#[test]
fn a_damaged_definition_of_a_table_or_the_database_costs_no_rows() {
    let sandbox = filled();
    let marks = open(&sandbox).marks;
    for file in ["metadata/ledger/request_facts.sql", "metadata/ledger.sql"] {
        for harm in [Harm::Halve, Harm::Delete] {
            harm.to(&engine_folder(&sandbox).join(file));
            assert!(!examine(&sandbox, &["doctor"]).0);
            let opening = open(&sandbox);
            assert!(opening.said.contains("defined again"), "{opening:?}");
            assert_eq!((opening.requests, opening.marks), (1000, marks), "{harm:?} {file}");
        }
    }
    fs::remove_dir_all(engine_folder(&sandbox).join("metadata")).unwrap();
    assert_eq!(upload(&sandbox.serve(), 1), 200);
    let opening = open(&sandbox);
    assert_eq!((opening.requests, opening.marks, opening.said.as_str()), (1001, marks, ""));
    let set_aside = listing(&data(&sandbox).join("ledger/set-aside"));
    assert!(!set_aside.iter().any(|(file, _)| file.ends_with("data.bin")), "rows were left there");
}

#[test]
fn a_table_or_all_of_them_gone_are_made_again_empty() {
    let sandbox = filled();
    let marks = open(&sandbox).marks;
    fs::remove_dir_all(table_folder(&sandbox, "request_facts").canonicalize().unwrap()).unwrap();
    let opening = open(&sandbox);
    assert!(opening.said.contains("1000 rows of request_facts"), "{opening:?}");
    assert_eq!((opening.requests, opening.marks), (0, marks + 1));

    assert_eq!(upload(&sandbox.serve(), 20), 200);
    fs::remove_dir_all(engine_folder(&sandbox)).unwrap();
    let opening = open(&sandbox);
    assert!(opening.said.contains("20 rows of request_facts") && opening.marks > 0, "{opening:?}");
    assert_eq!(upload(&sandbox.serve(), 3), 200);
    assert_eq!(open(&sandbox).requests, 3);
}

#[test]
fn repair_rebuilds_a_ledger_on_which_the_engine_cannot_start() {
    let sandbox = filled();
    fs::write(engine_folder(&sandbox).join("metadata/ledger/stray.sql"), "ATTACH TABLE (").unwrap();
    let said = fail(&mut sandbox.command(&["query", REQUESTS]));
    assert!(said.contains("tokenledger doctor --repair"), "{said}");
    assert!(!examine(&sandbox, &["doctor"]).0);
    assert!(examine(&sandbox, &["doctor", "--repair"]).0);
    assert_eq!(open(&sandbox).requests, 1000);
    let set_aside = listing(&data(&sandbox).join("ledger/set-aside"));
    assert!(set_aside.iter().any(|(file, _)| file.ends_with("stray.sql")));
}

#[test]
fn a_copy_opens_whole_and_renews_the_epoch_but_a_moved_ledger_does_not() {
    let sandbox = filled();
    let (mut marks, away) = (open(&sandbox).marks, sandbox.path("away"));
    for flags in ["-RP", "-a", "-RL"] {
        fs::rename(data(&sandbox), &away).unwrap();
        copy(flags, &away, &data(&sandbox));
        fs::remove_dir_all(&away).unwrap();
        let opening = open(&sandbox);
        marks += 1;
        assert_eq!((opening.requests, opening.marks), (1000, marks), "{flags}");
        assert!(opening.said.is_empty() || flags == "-RL", "{opening:?}");
    }
    assert_eq!(examine(&sandbox, &["doctor"]).1.lines().count(), 1);

    let other = Sandbox::new();
    fs::rename(data(&sandbox), data(&other)).unwrap();
    assert_eq!(upload(&other.serve(), 1), 200);
    let opening = open(&other);
    assert_eq!((opening.requests, opening.marks, opening.said.as_str()), (1001, marks, ""));

    // Without its manifest, nothing shows that a ledger is whole.
    Harm::Zero.to(&data(&other).join("ledger/manifest.json"));
    let opening = open(&other);
    assert_eq!((opening.requests, opening.marks), (1001, marks + 1));
}

#[test]
fn a_released_ledger_is_mended_without_a_manifest() {
    let unpacked = || {
        let (sandbox, archive) = (Sandbox::new(), fixtures().join("released/0.1.0.tar.gz"));
        let archive = flate2::read::GzDecoder::new(File::open(archive).unwrap());
        tar::Archive::new(archive).unpack(sandbox.path("")).unwrap();
        sandbox
    };
    let sandbox = unpacked();
    assert!(examine(&sandbox, &["doctor"]).1.starts_with("ok"));
    let whole = open(&sandbox);
    assert!(whole.requests > 0 && whole.said.is_empty(), "{whole:?}");

    let sandbox = unpacked();
    for name in ["usage", "request_facts"] {
        Harm::Empty.to(&engine_folder(&sandbox).join(format!("metadata/ledger/{name}.sql")));
    }
    parts(&sandbox, "tool_facts").iter().for_each(|part| Harm::Zero.to(&part.join("data.bin")));
    let mended = open(&sandbox);
    assert!(mended.said.contains(" of tool_facts"), "{mended:?}");
    assert_eq!((mended.requests, mended.marks), (whole.requests, whole.marks + 1));
}
