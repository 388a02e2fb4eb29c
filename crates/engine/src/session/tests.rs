use std::time::Duration;

use freshet_data::Datum;

use super::{Outcome, Printed, Session};
use crate::{Config, Engine, Error, Result};

const PETS: &str = "
    CREATE STREAM pets (id INT KEY, kind STRING) WITH (KAFKA_TOPIC='pets', VALUE_FORMAT='AVRO');
    CREATE TABLE kinds AS SELECT kind, COUNT(*) AS n FROM pets GROUP BY kind;
    INSERT INTO pets (rowtime, id, kind) VALUES (0, 1, 'cat'), (1000, 2, 'dog'), (2000, 3, 'cat');";

fn session(script: &str) -> Session {
    let mut session = Engine::open(Config { workers: 1, ..Config::default() }).unwrap().session();
    run(&mut session, script).unwrap();
    session
}

fn line<'a>(row: impl Iterator<Item = Datum<'a>>) -> String {
    let cell = |datum| match datum {
        Datum::Str(text) => text.to_owned(),
        Datum::Int(number) => number.to_string(),
        other => format!("{other:?}"),
    };
    row.map(cell).collect::<Vec<_>>().join("|")
}

/// The lines that a script's statements show.
fn run(session: &mut Session, script: &str) -> Result<Vec<String>> {
    let mut lines = Vec::new();
    for statement in freshet_sql::split(script) {
        match session.execute(statement)? {
            Outcome::Report(report) => {
                let rows = report.table().rows;
                lines.extend(rows.iter().map(|row| line(row.iter().map(|value| value.datum()))));
            }
            Outcome::Rows(mut answer) => {
                while let Some(batch) = answer.rows.next_batch()? {
                    lines.extend(batch.iter().map(|row| line(row.datums())));
                }
            }
            Outcome::Print(mut print) => {
                while let Printed::Lines(more) = print.poll(Duration::from_secs(60))? {
                    lines.extend(more);
                }
            }
            Outcome::Silent | Outcome::Done(_) | Outcome::RunScript(_) => {}
        }
    }
    Ok(lines)
}

#[test]
fn statements_reach_the_runtime_the_log_and_the_registry() {
    let mut session = session(PETS);
    assert_eq!(run(&mut session, "SELECT * FROM kinds").unwrap(), ["cat|2", "dog|1"]);
    assert_eq!(
        run(&mut session, "DESCRIBE kinds").unwrap(),
        ["KIND|STRING|PRIMARY KEY", "N|BIGINT|"]
    );
    assert_eq!(
        run(&mut session, "PRINT pets FROM BEGINNING INTERVAL 2").unwrap(),
        [
            r#"rowtime: 1970/01/01 00:00:00.000 Z, key: 1, value: {"KIND":"cat"}, partition: 0"#,
            r#"rowtime: 1970/01/01 00:00:02.000 Z, key: 3, value: {"KIND":"cat"}, partition: 0"#,
        ]
    );
    let script = "
        ASSERT TOPIC 'KINDS' WITH (PARTITIONS=1);
        ASSERT SCHEMA SUBJECT 'KINDS-value';
        DROP TABLE kinds DELETE TOPIC;
        ASSERT NOT EXISTS TOPIC 'KINDS';
        ASSERT NOT EXISTS SCHEMA SUBJECT 'KINDS-value';";
    run(&mut session, script).unwrap();
    let failed = run(&mut session, "ASSERT TOPIC 'KINDS' TIMEOUT 0 SECONDS");
    assert!(matches!(failed, Err(Error::Assertion(_))), "{failed:?}");
}

#[test]
fn a_paused_query_goes_on_where_it_stood() {
    let mut session = session(PETS);
    run(&mut session, "PAUSE ctas_kinds_0; INSERT INTO pets VALUES (4, 'dog')").unwrap();
    assert!(run(&mut session, "SHOW QUERIES").unwrap()[0].starts_with("CTAS_KINDS_0|PAUSED"));
    assert_eq!(run(&mut session, "SELECT n FROM kinds").unwrap(), ["2", "1"]);
    assert_eq!(run(&mut session, "RESUME ALL; SELECT n FROM kinds").unwrap(), ["2", "2"]);
}

#[test]
fn a_refusal_points_into_the_script_and_changes_nothing() {
    let mut session = session(PETS);
    let before = session.engine().catalog().clone();
    let script = "EXPLAIN CREATE STREAM a AS SELECT * FROM pets;
        CREATE STREAM b WITH (KAFKA_TOPIC='KINDS', PARTITIONS=3) AS SELECT * FROM pets;";
    let Err(Error::Refused(error)) = run(&mut session, script) else { panic!("not refused") };
    assert_eq!(&script[error.span.unwrap().range()], "KAFKA_TOPIC='KINDS'");
    assert_eq!(*session.engine().catalog(), before);
    assert!(session.engine().log().describe("A").unwrap().is_none());
}

#[test]
fn settings_and_variables_belong_to_their_session() {
    let mut first = session("SET 'ksql.output.topic.name.prefix'='x-'; DEFINE name = 'copy';");
    let mut second = first.engine().session();
    run(&mut first, &format!("{PETS} CREATE STREAM ${{name}} AS SELECT * FROM pets")).unwrap();
    run(&mut second, "CREATE STREAM other AS SELECT * FROM copy").unwrap();
    run(&mut second, "ASSERT TOPIC 'x-COPY'; ASSERT TOPIC 'OTHER'").unwrap();
    assert!(run(&mut second, "DESCRIBE ${name}").is_err());
    assert!(run(&mut second, "SET 'ksql.schema.registry.url'='http://registry.test'").is_err());
}

#[test]
fn files_are_found_beside_the_script_and_never_overwritten() {
    let directory = tempfile::tempdir().unwrap();
    std::fs::create_dir(directory.path().join("sub")).unwrap();
    std::fs::write(directory.path().join("in.csv"), "id,name\n7,Rex\n").unwrap();
    let mut session = session("");
    session.set_directory(directory.path().into());
    let script = "CREATE STREAM s WITH (FILE='in*.csv'); SELECT * FROM s";
    assert_eq!(run(&mut session, script).unwrap(), ["7|Rex"]);
    for sink in ["in.csv", "sub/../in.csv", "in-2.csv"] {
        let script = format!("CREATE STREAM t WITH (FILE='{sink}') AS SELECT * FROM s");
        assert!(
            run(&mut session, &script).unwrap_err().to_string().contains("overwrite"),
            "{sink}"
        );
    }
    let missing = run(&mut session, "CREATE STREAM u (a INT) WITH (FILE='absent.csv')");
    assert!(missing.unwrap_err().to_string().contains("no such file"));
}

#[test]
fn functions_are_inlined_listed_and_dropped() {
    let mut session = session(
        "CREATE FUNCTION twice(x INT) RETURNS INT RETURN x * 2;
         CREATE FUNCTION plus(xs ARRAY<INT>, n INT) RETURNS ARRAY<INT>
           RETURN TRANSFORM(xs, x => x + twice(n));",
    );
    let mut run = |script: &str| run(&mut session, script).map_err(|error| error.to_string());
    // The caller's lambda and the body's must not share a parameter.
    let nested = "SELECT TRANSFORM(ARRAY[10], y => plus(ARRAY[1], y)[1])[1]";
    assert_eq!(run(nested).unwrap(), ["21"]);
    assert!(run("SHOW FUNCTIONS").unwrap().contains(&"TWICE|SCALAR|SQL functions".to_owned()));
    for (refused, why) in [
        ("SELECT twice(1, 2)", "takes 1 argument"),
        ("SELECT twice('a')", "expected INTEGER"),
        ("SELECT plus(ARRAY[1], CAST(RANDOM() AS INT))", "more than once"),
        ("CREATE FUNCTION twice() RETURNS INT RETURN 1", "already exists"),
        ("CREATE FUNCTION abs() RETURNS INT RETURN 1", "built in"),
        ("CREATE FUNCTION f(x INT) RETURNS INT RETURN f(x)", "does not exist"),
        ("CREATE FUNCTION f(x INT) RETURNS INT RETURN SUM(x)", "cannot be used"),
    ] {
        assert!(run(refused).unwrap_err().contains(why), "{refused}");
    }
    let square = "CREATE OR REPLACE FUNCTION twice(x INT) RETURNS INT RETURN twice(x) + twice(x);";
    assert!(run(&square.repeat(30)).unwrap_err().contains("200000 parts"));
    assert_eq!(run(&format!("DROP FUNCTION twice; {nested}")).unwrap(), ["21"]);
    assert!(run("SELECT twice(1)").unwrap_err().contains("does not exist"));
}
