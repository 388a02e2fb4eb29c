//! Running again on a data directory, with the embedded log.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Ran, Sandbox};

const FLAGS: [&str; 4] = ["--data-dir", "data", "--format", "csv"];
const GROWING: &str =
    "CREATE STREAM s (k INT, n INT) WITH (FILE='s.jsonl', VALUE_FORMAT='JSON', GROWING=true);";
const QUERIES: &str = "CREATE STREAM copied AS SELECT n FROM s;
    CREATE TABLE totals AS SELECT k, SUM(n) AS total FROM s GROUP BY k;";
/// Reads a stream's topic and a table's state.
const REPORT: &str = "SELECT COUNT(*) AS n FROM copied; SELECT SUM(total) AS total FROM totals;";

fn rows(numbers: impl IntoIterator<Item = u32>) -> String {
    numbers.into_iter().map(|n| format!("{{\"k\":{n},\"n\":{n}}}\n")).collect()
}

fn report(last: u32) -> String {
    format!("N\n{last}\nTOTAL\n{}\n", (1..=last).sum::<u32>())
}

/// Has read the numbers from 1 to 3.
fn started() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("s.jsonl", rows(1..=3));
    rerun(&sandbox).exits(0).prints(&report(3));
    sandbox
}

fn rerun(sandbox: &Sandbox) -> Ran {
    sandbox.run(&format!("{GROWING}{QUERIES}{REPORT}"), &FLAGS)
}

fn append(sandbox: &Sandbox, numbers: impl IntoIterator<Item = u32>) {
    let mut file = OpenOptions::new().append(true).open(sandbox.path("s.jsonl")).unwrap();
    file.write_all(rows(numbers).as_bytes()).unwrap();
}

fn files_below(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_below(&path) } else { vec![path] }).collect()
}

/// A torn file and a changed bit.
pub const DAMAGES: [fn(&mut Vec<u8>); 2] = [
    |bytes| bytes.truncate(bytes.len() / 2),
    |bytes| {
        let middle = bytes.len() / 2;
        bytes.iter_mut().skip(middle).take(1).for_each(|byte| *byte ^= 4);
    },
];

pub fn damage_state(data: &Path, damage: fn(&mut Vec<u8>)) {
    let files = files_below(&data.join("state"));
    assert!(!files.is_empty());
    for path in files {
        let mut bytes = fs::read(&path).unwrap();
        damage(&mut bytes);
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn the_same_script_goes_on_from_where_it_stopped() {
    let sandbox = started();
    rerun(&sandbox).exits(0).prints(&report(3)).says("TOTALS is as an earlier run defined it");
    append(&sandbox, 4..=6);
    let respelled = format!("{GROWING}{QUERIES}").replace("SUM(n)", "sum ( N ) /* all */");
    let flags = [&FLAGS[..], &["--workers", "3"]].concat();
    sandbox.run(&(respelled + REPORT), &flags).exits(0).prints(&report(6));
}

#[test]
fn a_script_that_changes_its_own_definitions_can_be_run_again() {
    let sandbox = Sandbox::new();
    sandbox.write("s.jsonl", rows(1..=3));
    let script = format!(
        "DEFINE least='1'; CREATE TYPE pair AS STRUCT<a INT, b INT>; {GROWING}
         CREATE STREAM t (n INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON');
         ALTER STREAM t ADD COLUMN k INT;
         INSERT INTO t SELECT n, k FROM s WHERE n >= ${{least}};
         INSERT INTO t WITH (QUERY_ID='brief') SELECT n, k FROM s WHERE n < 0; TERMINATE brief;
         CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT MIN(n) AS n FROM t;
         CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT SUM(n) AS n FROM t;
         SELECT n FROM v;"
    );
    sandbox.run(&script, &FLAGS).exits(0).prints("N\n6\n");
    append(&sandbox, [4]);
    let ran = sandbox.run(&script, &FLAGS);
    assert_eq!(ran.exits(0).prints("N\n10\n").stderr.matches("Nothing to do").count(), 7);

    let ran = sandbox.run(&script.replace("least='1'", "least='2'"), &FLAGS);
    ran.exits(3).says("from the same sources by another query").says("TERMINATE INSERTQUERY_");
}

#[test]
fn a_statement_that_differs_or_comes_twice_is_refused() {
    let sandbox = started();
    let refused = |script: String, cause| {
        sandbox.run(&script, &FLAGS).exits(3).says(cause);
    };
    refused(QUERIES.replace("SUM", "MAX"), "from an earlier run with another definition");
    refused(format!("SET 'freshet.semantics'='ksqldb'; {QUERIES}"), "another 'freshet.semantics'");
    refused(format!("{GROWING}{GROWING}"), "Drop it first");
    rerun(&sandbox).exits(0).prints(&report(3));
}

#[test]
fn a_definition_that_another_script_has_replaced_can_be_brought_back() {
    let sandbox = started();
    for (function, result) in [("MIN", 1), ("MAX", 3), ("MIN", 1)] {
        let view = format!("CREATE OR REPLACE MATERIALIZED VIEW v AS SELECT {function}(k) AS k");
        let ran = sandbox.run(&format!("{view} FROM totals; SELECT k FROM v;"), &FLAGS);
        ran.exits(0).prints(&format!("K\n{result}\n"));
    }
}

#[test]
fn a_complete_file_that_has_changed_is_noticed() {
    let script = format!("{GROWING}{QUERIES}{REPORT}").replace(", GROWING=true", "");
    for changed in [rows(1..=4), rows([1, 5, 3]), rows(1..=2)] {
        let sandbox = Sandbox::new();
        for _ in 0..2 {
            sandbox.write("s.jsonl", rows(1..=3)).run(&script, &FLAGS).exits(0).prints(&report(3));
        }
        sandbox.write("s.jsonl", changed).run(&script, &FLAGS).exits(1).says("s.jsonl");
    }
}

#[test]
fn a_growing_file_that_was_replaced_is_noticed() {
    for replacement in [rows(4..=9), rows([1])] {
        rerun(started().write("s.jsonl", replacement)).exits(1).says("s.jsonl");
    }
}

#[test]
fn a_second_engine_cannot_open_the_directory_until_the_first_is_dead() {
    let sandbox = started();
    sandbox.write("follow.sql", "SELECT n FROM s EMIT CHANGES;");
    let follow = ["run", "follow.sql", "--follow", "--data-dir", "data", "--format", "json"];
    let mut first = sandbox.command(&follow).spawn().unwrap();
    let row = BufReader::new(first.stdout.as_mut().unwrap()).lines().next();
    let second = rerun(&sandbox);
    first.kill().and_then(|()| first.wait()).unwrap();
    assert!(row.is_some());
    second.exits(1).says("another");
    rerun(&sandbox).exits(0).prints(&report(3));
}

#[test]
fn pause_and_terminate_outlive_the_engine() {
    let sandbox = started();
    sandbox.run("TERMINATE CSAS_COPIED_0; PAUSE CTAS_TOTALS_1;", &FLAGS).exits(0);
    append(&sandbox, 4..=6);
    rerun(&sandbox).exits(0).prints(&report(3));
    sandbox.run("RESUME CTAS_TOTALS_1;", &FLAGS).exits(0);
    rerun(&sandbox).exits(0).prints("N\n3\nTOTAL\n21\n");
}

#[test]
fn a_full_disk_stops_the_run_and_loses_nothing() {
    let sandbox = started();
    append(&sandbox, 4..=5000);
    // With the signal ignored, a write beyond the limit fails as one to a full disk does.
    let limited = Command::new("sh")
        .current_dir(sandbox.path(""))
        .args(["-c", "trap '' XFSZ; ulimit -f 64; exec \"$@\"", "sh"])
        .args([env!("CARGO_BIN_EXE_freshet"), "run", "script.sql"])
        .args(FLAGS)
        .output();
    Ran::from(limited.unwrap()).exits(1).says("File too large").prints("");
    rerun(&sandbox).exits(0).prints(&report(5000));
}

#[test]
fn damaged_state_stops_the_run_and_names_the_file() {
    for damage in DAMAGES {
        let sandbox = started();
        damage_state(&sandbox.path("data"), damage);
        rerun(&sandbox).exits(1).says("data/state").prints("");
    }
}
