//! Every transcript case gives its expected totals, however its lines arrive.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use crate::support::{Sandbox, Server, fixture_folders, read_json};

const TOTALS: &str = "SELECT machine, toFloat64(sum(u.requests)) AS requests,
    toFloat64(sum(input_tokens)) AS input, toFloat64(sum(output_tokens)) AS output,
    toFloat64(sum(cache_read_tokens)) AS cache_read,
    toFloat64(sum(cache_write_5m_tokens)) AS cache_write_5m,
    toFloat64(sum(cache_write_1h_tokens)) AS cache_write_1h,
    ifNull(sum(u.value_usd), 0) AS value_usd
  FROM usage AS u GROUP BY machine";

/// Each case is one machine. `feed` gets the case, the machine and the arguments of an export.
fn check_cases(feed: impl Fn(&Path, &Sandbox, &[&str])) {
    let receiver = Sandbox::new();
    let server = receiver.serve();
    let cases = fixture_folders("cases");
    let name = |case: &PathBuf| case.file_name().unwrap().to_str().unwrap().to_owned();
    let transports = [("http/protobuf", "http"), ("http/json", "http"), ("grpc", "grpc")];
    for (case, (protocol, port)) in cases.iter().zip(transports.iter().cycle()) {
        let expected_hits = read_json(case.join("expected.json"))["limit_hits"].as_u64();
        let hits_before = expected_hits.map(|_| limit_hits(&server));
        let (machine, url) = (name(case), server.url(port));
        let export = ["export", "--machine", &machine, "--endpoint", &url, "--protocol", protocol];
        feed(case, &Sandbox::new(), &export);
        assert_eq!(hits_before.map(|hits| limit_hits(&server) - hits), expected_hits, "{machine}");
    }

    let rows = server.rows(TOTALS);
    for case in &cases {
        let row = rows.iter().find(|row| row["machine"] == name(case)).expect("rows for each case");
        for (column, expected) in read_json(case.join("expected.json")).as_object().unwrap() {
            if !["why", "limit_hits"].contains(&column.as_str()) {
                let difference = row[column].as_f64().unwrap() - expected.as_f64().unwrap();
                assert!(difference.abs() < 1e-6, "{column} should be {expected} in {row}");
            }
        }
    }
    assert!(!server.dump().contains("CANARY"));
}

fn limit_hits(server: &Server) -> u64 {
    server.text("SELECT count() FROM limit_hits").parse().unwrap()
}

#[test]
fn in_one_pass() {
    check_cases(|case, machine, export| {
        machine.run(&[export, &["--claude-dir", case.to_str().unwrap()]].concat());
    });
}

/// Subagents' files come first, so that copies and replays arrive before their originals.
#[test]
fn a_line_at_a_time() {
    check_cases(|case, machine, export| {
        let entries = walkdir::WalkDir::new(case.join("projects")).into_iter();
        let mut files: Vec<_> = entries.map(|entry| entry.unwrap().into_path()).collect();
        files.retain(|path| path.is_file());
        files.sort();
        for path in files {
            let target = Path::new("claude").join(path.strip_prefix(case).unwrap());
            let mut growing = fs::File::create(machine.write(target, "")).unwrap();
            for line in fs::read(&path).unwrap().split_inclusive(|byte| *byte == b'\n') {
                growing.write_all(line).unwrap();
                machine.run(export);
            }
        }
    });
}
