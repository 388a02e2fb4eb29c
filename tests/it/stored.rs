//! A data directory that an earlier build wrote, in `tests/samples`.
//!
//! If it no longer opens, users' directories will not either. `FRESHET_NEW_SAMPLE=1` writes it
//! anew, which is right only together with a new version of the format.

use std::path::{Path, PathBuf};
use std::{env, fs};

use freshet_connectors::log::{Durability, EmbeddedLog, Log, Record};

use crate::support::{Sandbox, root};

const FLAGS: [&str; 4] = ["--data-dir", "data", "--format", "csv"];

const EARLIER: &str = "
    CREATE TABLE tills (id INT PRIMARY KEY, city STRING)
      WITH (KAFKA_TOPIC='tills', VALUE_FORMAT='JSON', PARTITIONS=1);
    CREATE STREAM sales (till INT KEY, price DECIMAL(6, 2), t BIGINT) WITH (KAFKA_TOPIC='sales',
      VALUE_FORMAT='JSON', PARTITIONS=1, TIMESTAMP='t', WATERMARK_DELAY='0 SECONDS');
    CREATE TABLE totals AS SELECT till, SUM(price) AS total FROM sales GROUP BY till;
    CREATE TABLE minutes AS SELECT till, COUNT(*) AS n FROM sales
      WINDOW TUMBLING (SIZE 1 MINUTE, GRACE PERIOD 0 SECONDS) GROUP BY till EMIT FINAL;
    CREATE TABLE placed AS SELECT o.till, city, total FROM totals o JOIN tills i ON o.till = i.id;
    CREATE MATERIALIZED VIEW cities AS SELECT city, MAX(total) AS best FROM placed GROUP BY city;
    INSERT INTO tills VALUES (1, 'Lisbon'), (2, 'Lisbon');
    INSERT INTO sales VALUES (1, 1.50, 1000), (2, 2.25, 2000), (1, 3.00, 3000), (3, 8.00, 4000);
    SELECT * FROM cities;";

/// Adds to each query's state, meets both sides of the join, and closes the window.
const LATER: &str = "
    INSERT INTO tills VALUES (3, 'Seoul');
    INSERT INTO sales VALUES (2, 4.00, 5000), (1, 0.25, 61000);
    SELECT till, total FROM totals ORDER BY till;
    SELECT till, n FROM minutes WHERE WINDOWSTART = 0 ORDER BY till;
    SELECT * FROM cities ORDER BY city;";

fn sample() -> PathBuf {
    root().join("tests/samples/data-1")
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy(&from, &to);
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}

fn write_sample() {
    let (sandbox, flags) = (Sandbox::new(), [&FLAGS[..], &["--workers", "2"]].concat());
    sandbox.run(EARLIER, &flags).exits(0).prints("CITY,BEST\nLisbon,4.50\n");
    drop(fs::remove_dir_all(sample()));
    copy(&sandbox.path("data"), &sample());
}

#[test]
fn queries_go_on_from_a_stored_sample() {
    if env::var_os("FRESHET_NEW_SAMPLE").is_some() {
        write_sample();
    }
    let sandbox = Sandbox::new();
    copy(&sample(), &sandbox.path("data"));
    sandbox.run(LATER, &[&FLAGS[..], &["--workers", "3"]].concat()).exits(0).prints(
        "TILL,TOTAL\n1,4.75\n2,6.25\n3,8.00\n\
         TILL,N\n1,2\n2,2\n3,1\n\
         CITY,BEST\nLisbon,6.25\nSeoul,8.00\n",
    );
}

#[test]
fn a_newer_version_is_refused_and_left_alone() {
    let sandbox = Sandbox::new();
    sandbox.run(EARLIER, &FLAGS).exits(0);
    {
        let log = EmbeddedLog::open(&sandbox.path("data/log"), Durability::Synced).unwrap();
        let mut writer = log.writer("newer").unwrap();
        let journal = writer.topic("_freshet_default__journal").unwrap();
        let (key, value) = (Some(&b"commit"[..]), Some(&br#"{"version":2,"shape":"new"}"#[..]));
        writer.send(journal, 0, &Record { key, value, ..Record::default() }).unwrap();
        writer.commit().unwrap();
    }
    let files = || fs::read_dir(sandbox.path("data/state")).unwrap().count();
    let before = files();
    sandbox.run(LATER, &FLAGS).exits(1).says("format version 2").prints("");
    assert_eq!(files(), before);
}
