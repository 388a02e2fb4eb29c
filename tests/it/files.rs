//! Files as they come: untidy, large in some way, rotated, or new to a pattern.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::{Duration, SystemTime};

use crate::support::{Ran, Sandbox};

const CSV: [&str; 2] = ["--format", "csv"];

fn read(name: &str, content: impl AsRef<[u8]>, columns: &str, more: &str) -> Ran {
    let sql = format!("CREATE STREAM s {columns} WITH (FILE='{name}'{more}); SELECT * FROM s;");
    Sandbox::new().write(name, content).run(&sql, &CSV)
}

fn append(sandbox: &Sandbox, name: &str, text: &str) {
    let mut file = OpenOptions::new().append(true).open(sandbox.path(name)).unwrap();
    file.write_all(text.as_bytes()).unwrap();
}

fn rename(sandbox: &Sandbox, from: &str, to: &str) {
    fs::rename(sandbox.path(from), sandbox.path(to)).unwrap();
}

fn gzip(sandbox: &Sandbox, name: &str) {
    assert!(Command::new("gzip").arg(sandbox.path(name)).status().unwrap().success());
}

#[test]
fn files_without_a_header_and_json_take_the_spellings_of_csv() {
    let (columns, delimited) = ("(n DECIMAL, d DATE, ok BOOLEAN)", ", FORMAT='DELIMITED'");
    let row = "N,D,OK\n1234.5,2026-03-25,true\n";
    for content in [" 1234.50 ,2026-03-25, true,,\n", "1.234,50;25.03.2026;yes\r\n"] {
        read("in", content, columns, delimited).exits(0).prints(row);
    }
    read("in", "1,46085,true", columns, delimited).exits(4).says("bare number");
    read("in", "n,d,ok\n", columns, delimited).exits(1).says("use VALUE_FORMAT='CSV'");
    for json in
        [r#"{"n":"$1,234.50","d":"25 Mar 2026","ok":"Y"}"#, r#"{"n":1234.5,"d":20260325,"ok":1}"#]
    {
        read("in.json", json, columns, "").exits(0).prints(row);
    }
    let unclear = r#"{"d":"03/04/2026"}"#;
    read("in.json", unclear, "(d DATE)", "").exits(4).says("DATE_ORDER");
    read("in.json", unclear, "(d DATE)", ", DATE_ORDER='DMY'").exits(0).prints("D\n2026-04-03\n");
    for count in ["1772629500", "1772629500000000"] {
        read("in.json", format!("{{\"t\":{count}}}"), "(t TIMESTAMP)", "")
            .exits(4)
            .says("another unit");
    }
}

#[test]
fn what_a_query_writes_reads_back_the_same() {
    let sandbox = Sandbox::new();
    let columns = "(s STRING, d DATE, t TIME, at TIMESTAMP)";
    let row = "S,D,T,AT\n\" a\",2026-03-04,13:05:00.250,1970-01-21T12:23:49.500\n";
    sandbox.write("in.csv", row);
    for format in ["JSON", "CSV", "DELIMITED"] {
        let out = format!("(FILE='out', FORMAT='{format}')");
        let copy = format!(
            "CREATE STREAM a {columns} WITH (FILE='in.csv'); CREATE STREAM b WITH {out} AS SELECT * FROM a;"
        );
        sandbox.run(&copy, &[]).exits(0);
        let again = format!("CREATE STREAM c {columns} WITH {out}; SELECT * FROM c;");
        sandbox.run(&again, &CSV).exits(0).prints(row);
    }
}

#[test]
fn a_path_may_start_at_home_and_name_its_format_before_gz() {
    let sandbox = Sandbox::new();
    gzip(sandbox.write("home/in.csv", "n\n7\n"), "home/in.csv");
    sandbox.write("s.sql", "CREATE STREAM s WITH (FILE='~/in.csv.gz'); SELECT * FROM s;");
    let mut command = sandbox.command(&["run", "s.sql", "--format", "csv"]);
    Ran::from(command.env("HOME", sandbox.path("home")).output().unwrap())
        .exits(0)
        .prints("N\n7\n");
}

#[test]
fn lines_are_counted_whatever_ends_them() {
    for end in ["\n", "\r", "\r\n"] {
        read("in.csv", ["n", "1", "", "x"].join(end), "(n INT)", "").exits(4).says("line 4");
    }
}

#[test]
fn a_first_row_of_data_is_not_lost_as_a_header() {
    read("in.csv", "mug,4,2026-03-04\ncup,0.5,2026-03-05\n", "", "")
        .exits(3)
        .says("looks like data");
}

#[test]
fn columns_are_inferred_from_a_pipe_that_starts_late() {
    let sandbox = Sandbox::new();
    sandbox
        .write("s.sql", "CREATE STREAM s WITH (FILE='-', FORMAT='CSV'); SELECT n + 1 AS m FROM s;");
    let mut command = sandbox.command(&["run", "s.sql", "--format", "json"]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    thread::sleep(Duration::from_millis(500));
    child.stdin.take().unwrap().write_all(b"n\n1\n").unwrap();
    Ran::from(child.wait_with_output().unwrap()).exits(0).prints("{\"M\":2}\n");
}

#[test]
fn keys_that_are_data_become_a_map() {
    let lines = |line: fn(u32) -> String| (0..300).map(line).collect::<String>();
    let ran = read("in.json", lines(|n| format!("{{\"m\":{{\"k{n}\":{n}}}}}\n")), "", "");
    assert!(ran.exits(0).stdout.ends_with("\"{\"\"k299\"\":299}\"\n"), "{ran:?}");
    read("in.json", lines(|n| format!("{{\"k{n}\":1}}\n")), "", "")
        .exits(3)
        .says("list the columns");
}

#[test]
fn two_thousand_columns_and_a_list_of_fifty_thousand_work() {
    let list = |count, item: fn(u32) -> String| (0..count).map(item).collect::<Vec<_>>().join(",");
    let file = format!("{}\n{}\n", list(2000, |n| format!("c{n}")), list(2000, |n| n.to_string()));
    let sql = format!(
        "CREATE STREAM s WITH (FILE='in.csv'); CREATE STREAM t AS SELECT * FROM s;
         SELECT c1999 FROM t WHERE c7 IN ({});",
        list(50_000, |n| n.to_string())
    );
    Sandbox::new().write("in.csv", file).run(&sql, &CSV).exits(0).prints("C1999\n1999\n");
}

/// A run that follows some CSV files, and prints their column `n`.
struct Tail(Child, Receiver<String>);

impl Tail {
    fn start(sandbox: &Sandbox, pattern: &str) -> Self {
        let source = format!("CREATE STREAM s (n INT) WITH (FILE='{pattern}', FORMAT='CSV');");
        sandbox.write("s.sql", format!("{source} SELECT n FROM s EMIT CHANGES;"));
        let flags = ["run", "s.sql", "--follow", "--format", "csv", "--workers", "2"];
        let mut child = sandbox.command(&flags).spawn().unwrap();
        let (lines, (send, printed)) =
            (BufReader::new(child.stdout.take().unwrap()).lines(), mpsc::channel());
        thread::spawn(move || {
            lines.skip(1).map_while(Result::ok).try_for_each(|line| send.send(line))
        });
        Self(child, printed)
    }

    #[track_caller]
    fn prints(&self, numbers: &[u32]) {
        for number in numbers {
            assert_eq!(self.1.recv_timeout(Duration::from_secs(30)), Ok(number.to_string()));
        }
    }

    /// Holds the run still, so that it cannot read what `change` writes before that is moved.
    fn misses(&self, change: impl FnOnce()) {
        self.signal("-STOP");
        change();
        self.signal("-CONT");
    }

    fn signal(&self, signal: &str) {
        assert!(
            Command::new("kill")
                .args([signal, &self.0.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
    }

    fn ends(self) -> Ran {
        assert_eq!(
            self.1.recv_timeout(Duration::from_secs(30)),
            Err(mpsc::RecvTimeoutError::Disconnected)
        );
        self.0.wait_with_output().unwrap().into()
    }
}

#[test]
fn a_file_is_followed_through_each_kind_of_rotation() {
    let sandbox = Sandbox::new();
    let tail = Tail::start(sandbox.write("app.log", "n\n1\n"), "app.log");
    tail.prints(&[1]);

    rename(&sandbox, "app.log", "app.log.1");
    append(&sandbox, "app.log.1", "2");
    sandbox.write("app.log", "other,n\n0,3\n");
    tail.prints(&[2, 3]);

    tail.misses(|| {
        append(&sandbox, "app.log", "0,4\n");
        fs::copy(sandbox.path("app.log"), sandbox.path("app-2026-03-04.log")).unwrap();
        sandbox.write("app.log", "n\n5\nsix\n7\n8\n9\n");
    });
    tail.prints(&[4, 5, 7, 8, 9]);

    // An editor saves a longer copy.
    rename(sandbox.write("saved", "n\n5\nsix\n7\n8\n9\n10\n"), "saved", "app.log");
    tail.prints(&[10]);

    tail.signal("-INT");
    tail.ends().exits(4).says("app.log, line 3");
}

#[test]
fn files_that_come_to_match_are_followed_but_never_twice() {
    let sandbox = Sandbox::new();
    let tail = Tail::start(sandbox.write("logs/b.log", "n\n1\n"), "logs/*");
    tail.prints(&[1]);
    std::os::unix::fs::symlink(
        sandbox.write("elsewhere", "n\n0\n").path("elsewhere"),
        sandbox.path("logs/0.log"),
    )
    .unwrap();
    sandbox.write("logs/a.log", "n\n2\n");
    tail.prints(&[2]);
    fs::remove_file(sandbox.path("logs/a.log")).unwrap();
    for number in [3, 4] {
        append(&sandbox, "logs/b.log", &format!("{number}\n"));
        tail.prints(&[number]);
    }
    sandbox.write("logs/a.log", "n\n5\n");
    tail.prints(&[5]);
    rename(&sandbox, "logs/b.log", "logs/b.log.1");
    tail.ends().exits(1).says("b.log.1 is a rotated copy");
}

#[test]
fn a_restart_finishes_a_rotated_file_and_skips_none() {
    let sandbox = Sandbox::new();
    let sql = "CREATE STREAM s (n INT) WITH (FILE='app.log', FORMAT='CSV', GROWING=true);
        CREATE MATERIALIZED VIEW v AS SELECT COLLECT_LIST(n) AS ns FROM s; SELECT * FROM v;";
    let run = || sandbox.run(sql, &["--data-dir", "data", "--format", "json"]);
    sandbox.write("app.log", "n\n1\n");
    run().exits(0).prints("{\"NS\":[1]}\n");

    append(&sandbox, "app.log", "2\n");
    rename(&sandbox, "app.log", "app.log.1");
    gzip(&sandbox, "app.log.1");
    sandbox.write("app.log", "n\n3\n");
    run().exits(0).prints("{\"NS\":[1,2,3]}\n");
    append(&sandbox, "app.log", "4\n");
    run().exits(0).prints("{\"NS\":[1,2,3,4]}\n");

    rename(&sandbox, "app.log", "app.log.3");
    sandbox.write("app.log.2", "n\n5\n").write("app.log", "n\n6\n");
    let between = OpenOptions::new().write(true).open(sandbox.path("app.log.2")).unwrap();
    between.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    run().exits(1).says("would skip").says("app.log.2");
}
