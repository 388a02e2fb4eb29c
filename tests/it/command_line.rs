//! The flags, output formats and exit statuses of `freshet run`.

use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use crate::support::{Ran, Sandbox};

const PETS: &str = "CREATE STREAM pets (name STRING, legs INT) \
    WITH (FILE='pets.jsonl', VALUE_FORMAT='JSON');\n";
const NAMES: &str = "{\"NAME\":\"Rex\"}\n{\"NAME\":\"나비\"}\n";

fn pets() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("pets.jsonl", "{\"name\":\"Rex\",\"legs\":4}\n{\"name\":\"나비\"}\n");
    sandbox
}

fn many_pets(count: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    let line = |index| format!("{{\"name\":\"pet {index}\",\"legs\":{}}}\n", index % 3 * 2);
    sandbox.write("pets.jsonl", (0..count).map(line).collect::<String>());
    sandbox
}

fn on_pets(sql: &str) -> String {
    format!("{PETS}{sql}")
}

fn finish(child: Child) -> Ran {
    child.wait_with_output().unwrap().into()
}

#[test]
fn results_print_as_a_table_json_or_csv() {
    let (sandbox, sql) = (pets(), on_pets("SELECT * FROM pets;"));
    let table = " NAME | LEGS\n------+------\n Rex  |    4\n 나비 | NULL\n(2 rows)\n\n";
    sandbox.run(&sql, &[]).exits(0).prints(table).says("Read 2 rows");
    let json = "{\"NAME\":\"Rex\",\"LEGS\":4}\n{\"NAME\":\"나비\",\"LEGS\":null}\n";
    sandbox.run(&sql, &["--format", "json"]).exits(0).prints(json);
    sandbox.run(&sql, &["--format", "csv"]).exits(0).prints("NAME,LEGS\nRex,4\n나비,\n");
}

#[test]
fn data_cannot_steer_the_terminal() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.jsonl", "{\"name\":\"a\\u001b[2J\\nb\"}\n\u{1b}[2J\n");
    let ran = sandbox.run(&on_pets("SELECT name FROM pets;"), &[]);
    assert!(ran.exits(4).stdout.contains(r" a\u{1b}[2J\nb"), "{ran:?}");
    assert!(!ran.stdout.contains('\u{1b}') && !ran.stderr.contains('\u{1b}'), "{ran:?}");
}

#[test]
fn a_long_table_has_one_header_and_every_row() {
    let ran = many_pets(2500).run(&on_pets("SELECT name FROM pets;"), &["--workers", "3"]);
    let rows: String = (0..2500).map(|index| format!(" pet {index}\n")).collect();
    ran.exits(0).prints(&format!(" NAME\n---------\n{rows}(2,500 rows)\n\n"));
}

#[test]
fn a_script_without_a_select_shows_the_first_rows_of_what_it_made() {
    let sql = on_pets(
        "CREATE STREAM birds AS SELECT name FROM pets WHERE legs = 2;
         CREATE TABLE `by-legs` AS SELECT legs, COUNT(*) AS pets FROM pets GROUP BY legs;",
    );
    let ran = many_pets(60).run(&sql, &[]);
    ran.says("Read 60 rows");
    for part in ["BIRDS\n NAME", " pet 28\n(the first 10 rows)", "by-legs\n", " 4 |   20\n(3 rows)"]
    {
        assert!(ran.exits(0).stdout.contains(part), "{part:?} is not in {}", ran.stdout);
    }
}

#[test]
fn a_script_may_have_a_mark_utf16_and_crlf() {
    let sandbox = pets();
    let sql =
        format!("\u{feff}{}", on_pets("-- 이름\nSELECT name FROM pets")).replace('\n', "\r\n");
    let little = sql.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let big = sql.encode_utf16().flat_map(u16::to_be_bytes).collect();
    for bytes in [sql.into_bytes(), little, big] {
        sandbox.write("s.sql", bytes);
        sandbox.freshet(&["run", "s.sql", "--format", "json"]).exits(0).prints(NAMES);
    }
    sandbox.write("s.sql", b"SELECT '\xb3\xaa';");
    sandbox.freshet(&["run", "s.sql"]).exits(1).says("Save it as UTF-8");
}

#[test]
fn a_script_may_come_from_standard_input() {
    let sandbox = pets();
    let mut command = sandbox.command(&["run", "-", "--format", "json"]);
    let mut child = command.stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(on_pets("SELECT name FROM pets;").as_bytes()).unwrap();
    finish(child).exits(0).prints(NAMES);
}

#[test]
fn paths_are_relative_to_the_script() {
    let sandbox = pets();
    sandbox.write("sql/s.sql", on_pets("SELECT name FROM pets;").replace("'pets", "'../pets"));
    sandbox.freshet(&["run", "sql/s.sql", "--format", "json"]).exits(0).prints(NAMES);
}

#[test]
fn wrong_usage_exits_with_2() {
    let sandbox = Sandbox::new();
    sandbox.freshet(&[]).exits(2).says("Examples:");
    sandbox.run("", &["--workers", "0"]).exits(2).says("from 1 to");
    sandbox.run("", &["--format", "xml"]).exits(2).says("table, json, csv");
    sandbox.run("", &["--index", "1"]).exits(2).says("--peers");
    sandbox.run("", &["--service-id", "a b"]).exits(2).says("only ASCII letters");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let peer = listener.local_addr().unwrap().to_string();
    sandbox.run("", &["--peers", &peer, "--index", "1"]).exits(2).says("0 to 0");
    sandbox.run("", &["--set", "freshet.semantic=ksqldb"]).exits(2).says("freshet.semantics");
    assert!(!sandbox.run("", &["--set", "hunter2"]).exits(2).stderr.contains("hunter2"));
}

#[test]
fn a_missing_script_exits_with_1() {
    Sandbox::new().freshet(&["run", "nothing.sql"]).exits(1).says("cannot read nothing.sql");
}

#[test]
fn a_refusal_exits_with_3_and_underlines_its_place() {
    let ran = pets().run(&on_pets("SELECT legs, nmae\nFROM pets;\nSELECT * FROM pets;"), &[]);
    ran.exits(3).prints("").says("script.sql:2:14");
    ran.says("2 | SELECT legs, nmae\n  |              ^^^^\n3 | FROM pets;")
        .says("hint: Did you mean");
}

#[test]
fn a_string_in_double_quotes_is_explained() {
    let ran = pets().run(&on_pets("SELECT * FROM pets WHERE name = \"Rex\";"), &[]);
    ran.exits(3).says("use single quotes: 'Rex'");
}

#[test]
fn a_missing_file_gets_the_nearest_name_or_the_rule_for_paths() {
    let run = |name| pets().run(&PETS.replace("pets.jsonl", name), &[]);
    run("pets.json").exits(3).says("no such file; did you mean 'pets.jsonl'?");
    run("data/pets.jsonl").exits(3).says("starts at the script's directory");
}

#[test]
fn a_file_in_another_format_names_the_setting_to_change() {
    let run = |content: &str, columns: &str, format: &str| {
        let source = format!("CREATE STREAM s {columns} WITH (FILE='in', VALUE_FORMAT='{format}')");
        Sandbox::new().write("in", content).run(&format!("{source}; SELECT * FROM s;"), &[])
    };
    for json in ["{\"a\": 1, \"b\": 2}\n", "[\n  {\n    \"a\": 1\n  }\n]\n"] {
        run(json, "(a INT, b INT)", "CSV").exits(1).says("use VALUE_FORMAT='JSON'");
        run(json, "", "CSV").exits(3).says("use VALUE_FORMAT='JSON'");
    }
    run("{\"title\": 1}\na,b\n1,2\n", "(a INT, b INT)", "CSV").exits(0).says("Read 1 row");
    run("1:2\n", "(a INT, b INT)", "DELIMITED").exits(4).says("check VALUE_DELIMITER");
}

#[test]
fn a_broker_that_is_not_there_is_explained() {
    // Bound and never listening, so the port is ours and refuses connections.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap().to_string();
    let ran = Sandbox::new().run("SHOW TOPICS;", &["--kafka", &address]);
    ran.exits(1).says(&address).says("check that a broker runs there");
}

#[test]
fn a_refusal_shows_no_secret() {
    let statements = [
        "SET 'sasl.password' = 'it''s hunter2';",
        "SET 'sasl.jaas.config'='Plain required\n password=\"hunter2\";';",
        "DEFINE token='비밀 hunter2'; SELEKT;",
        "SET 'ksql.schema.registry.url'='https://me:hunter2@registry.invalid",
    ];
    for sql in statements {
        let ran = Sandbox::new().run(sql, &[]);
        assert!(!ran.exits(3).says("*****").stderr.contains("hunter2"), "{}", ran.stderr);
    }
}

#[test]
fn a_script_cannot_run_itself_or_read_its_own_pipe() {
    let sandbox = Sandbox::new();
    sandbox.run("RUN SCRIPT 'script.sql';", &[]).exits(3).says("run itself");
    let mut child = sandbox.command(&["run", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(PETS.replace("pets.jsonl", "-").as_bytes()).unwrap();
    finish(child).exits(3).says("both the script and its data");
}

#[test]
fn a_wrong_format_gets_a_hint() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.jsonl", "name,legs\nRex,4\n");
    sandbox.run(&on_pets("SELECT * FROM pets;"), &[]).exits(4).says("No record could be read");
}

#[test]
fn what_precedes_a_refusal_is_kept_in_the_data_directory() {
    let sandbox = Sandbox::new();
    let create = "CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');";
    let flags = ["--data-dir", "data", "--format", "json"];
    sandbox.run(&format!("{create} INSERT INTO s VALUES (7); SELEKT;"), &flags).exits(3);
    sandbox.run(&format!("{create} SELECT n FROM s;"), &flags).exits(0).prints("{\"N\":7}\n");
}

#[test]
fn records_set_aside_exit_with_4_and_are_named() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.jsonl", "{\"name\":\"Rex\"}\n{oops\n{\"name\":\"나비\"}\n");
    let ran = sandbox.run(&on_pets("SELECT name FROM pets;"), &["--format", "json"]);
    ran.exits(4).prints(NAMES).says("set aside 1 record (1 undecodable)");
    ran.says("pets.jsonl").says("{oops");
}

#[test]
fn set_overrides_the_config_file() {
    let sandbox = pets();
    sandbox
        .write("f.properties", "# topics\r\nksql.output.topic.name.prefix : 가\\\r\n  file-\r\n");
    let shown = |flags: &[&str]| sandbox.run("SHOW PROPERTIES;", flags).exits(0).stdout.clone();
    assert!(shown(&["--config", "f.properties"]).contains("가file-"));
    let both = shown(&["--set", "ksql.output.topic.name.prefix=a=b", "--config", "f.properties"]);
    assert!(both.contains("a=b") && !both.contains("file-"), "{both}");
}

#[test]
fn a_push_query_marks_deletions() {
    let sql =
        "CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH (KAFKA_TOPIC='t', VALUE_FORMAT='JSON');
        INSERT INTO t VALUES (1, 5);
        SELECT id FROM t WHERE n > 0 EMIT CHANGES;";
    let sandbox = Sandbox::new();
    sandbox.run(sql, &["--format", "csv"]).exits(0).prints("ID,_deleted\n1,false\n");

    sandbox.write("t.jsonl", "{\"id\":1,\"n\":5}\n");
    let sql =
        "CREATE TABLE t (id INT PRIMARY KEY, n INT) WITH (FILE='t.jsonl', VALUE_FORMAT='JSON');
        SELECT id FROM t WHERE n > 0 EMIT CHANGES LIMIT 2;";
    sandbox.write("s.sql", sql);
    let mut child =
        sandbox.command(&["run", "s.sql", "--follow", "--format", "json"]).spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), r#"{"ID":1,"_deleted":false}"#);
    let mut file = OpenOptions::new().append(true).open(sandbox.path("t.jsonl")).unwrap();
    file.write_all(b"{\"id\":1,\"n\":0}\n").unwrap();
    assert_eq!(lines.next().unwrap(), r#"{"ID":1,"_deleted":true}"#);
    finish(child).exits(0);
}

#[test]
fn a_signal_ends_following_and_commits() {
    let sandbox = pets();
    let sql = "CREATE STREAM names WITH (FILE='names.jsonl') AS SELECT name FROM pets;
        CREATE STREAM shown AS SELECT name FROM pets;
        SELECT * FROM shown EMIT CHANGES;";
    sandbox.write("s.sql", on_pets(sql));
    for signal in ["-INT", "-TERM"] {
        let mut child =
            sandbox.command(&["run", "s.sql", "--follow", "--format", "json"]).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.as_mut().unwrap());
        assert_eq!(
            stdout.lines().take(2).map(|line| line.unwrap() + "\n").collect::<String>(),
            NAMES
        );
        assert!(
            Command::new("kill")
                .args([signal, &child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        finish(child).exits(0).says("Read ");
        assert_eq!(fs::read_to_string(sandbox.path("names.jsonl")).unwrap(), NAMES);
        fs::remove_file(sandbox.path("names.jsonl")).unwrap();
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_loses_no_output() {
    let sandbox = many_pets(20_000);
    let sql =
        "SELECT * FROM pets; CREATE STREAM copy WITH (FILE='copy.jsonl') AS SELECT * FROM pets;";
    let mut child =
        sandbox.write("s.sql", on_pets(sql)).command(&["run", "s.sql"]).spawn().unwrap();
    drop(child.stdout.take());
    assert!(!finish(child).exits(0).stderr.contains("error"));
    assert_eq!(fs::read_to_string(sandbox.path("copy.jsonl")).unwrap().lines().count(), 20_000);
}

#[test]
fn two_processes_give_one_result_which_the_first_prints() {
    let sandbox = many_pets(3000);
    let sql = on_pets("SELECT legs, COUNT(*) AS pets FROM pets GROUP BY legs ORDER BY legs;");
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let peers = listeners.map(|listener| listener.local_addr().unwrap().to_string()).join(",");
    sandbox.write("s.sql", sql);
    let [first, second] = ["0", "1"].map(|index| {
        let flags = ["--workers", "2", "--format", "csv", "--peers", &peers, "--index", index];
        sandbox.command(&["run", "s.sql"]).args(flags).spawn().unwrap()
    });
    finish(first).exits(0).prints("LEGS,PETS\n0,1000\n2,1000\n4,1000\n");
    assert_eq!(finish(second).exits(0).prints("").stderr, "");
}

#[test]
fn completions_name_the_flags() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(
            Sandbox::new().freshet(&["completions", shell]).exits(0).stdout.contains("data-dir")
        );
    }
}
