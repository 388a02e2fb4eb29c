//! The Postgres protocol, through unmodified clients. The scripts in `tests/clients` make their own
//! assertions.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use crate::rest_clients::{installed, succeeds};
use crate::rest_support::{PETS, Server, add_user};
use crate::support::{Ran, Sandbox, lines, root};

/// Runs a script in psql. `options` are added to the connection string.
fn psql(server: &Server, options: &str, script: impl AsRef<[u8]>) -> Ran {
    let mut command = Command::new("psql");
    command.args(["--no-psqlrc", "--no-password", "--quiet", "--set=ON_ERROR_STOP=1"]);
    command.arg(format!("{} {options}", connection(server)));
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut process = command.spawn().expect("psql, from `apt install postgresql-client`");
    // It may have been refused already.
    drop(process.stdin.take().unwrap().write_all(script.as_ref()));
    process.wait_with_output().unwrap().into()
}

fn connection(server: &Server) -> String {
    let (host, port) = server.postgres.rsplit_once(':').unwrap();
    format!("host={host} port={port} user=ada dbname=freshet client_encoding=UTF8")
}

/// The rows of a script's results, with `|` between their values.
#[track_caller]
fn rows(server: &Server, script: &str) -> Vec<String> {
    let ran = psql(server, "", format!("\\a \\t \\\\\n{script}"));
    lines(&ran.exits(0).stdout).into_iter().map(str::to_owned).collect()
}

#[test]
fn psycopg() {
    let Some(python) = installed("FRESHET_TEST_PYTHON") else { return };
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    succeeds(Command::new(python).args(["postgres_psycopg.py", &connection(&server)]));
}

#[test]
fn jdbc() {
    let Some(jars) = installed("FRESHET_TEST_KAFKA_CLASSPATH") else { return };
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let url = format!("jdbc:postgresql://{}/freshet", server.postgres);
    succeeds(Command::new("java").args(["-cp", &jars, "PostgresJdbc.java", &url]));
}

/// Each `sql` block of the page, in order, prints the `text` block after it, if there is one.
#[test]
fn the_manual_is_true() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let page = fs::read_to_string(root().join("docs/postgres.md")).unwrap();
    let blocks = page.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    let (mut printed, mut compared) = (String::new(), 0);
    for (language, text) in blocks {
        if language.starts_with("sql") {
            printed = psql(&server, "", text).exits(0).stdout.clone();
        } else if language.starts_with("text") {
            assert_eq!(lines(&printed), lines(text));
            compared += 1;
        }
    }
    assert!(compared > 0);
}

#[test]
fn psql_lists_and_describes() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    rows(&server, &format!("{PETS} CREATE MATERIALIZED VIEW \"Kinds\" AS SELECT kind FROM pets;"));
    assert_eq!(rows(&server, "\\dt p*"), ["public|pets|table|ada"]);
    assert_eq!(rows(&server, "\\dv"), ["public|Kinds|view|ada"]);
    assert_eq!(rows(&server, "\\di"), ["public|pets_pkey|index|ada|pets"]);
    assert_eq!(rows(&server, "\\d \"Kinds\""), ["kind|text|||"]);
    assert_eq!(rows(&server, "\\d").len(), 3);
    let described = psql(&server, "", "\\d+ pets\n\\dt+\n\\l\n\\dn\n\\du\n\\df\n\\dp");
    assert!(described.exits(0).stdout.contains("\"pets_pkey\" PRIMARY KEY, btree (id)"));
    let refused = psql(&server, "", "SELECT 'é', \"kind\", kinds FROM public.pets;");
    refused
        .exits(3)
        .says("column \"kinds\" does not exist")
        .says(&format!("\n{}^", " ".repeat(28)));
}

/// Queries of the forms that Grafana's PostgreSQL data source sends, with its macros expanded.
#[test]
fn grafana_finds_tables_and_draws_a_series() {
    const ON_PATH: &str = "quote_ident(table_schema) IN (
        SELECT CASE WHEN trim(s[i]) = '\"$user\"' THEN user ELSE trim(s[i]) END
        FROM generate_series(
            array_lower(string_to_array(current_setting('search_path'), ','), 1),
            array_upper(string_to_array(current_setting('search_path'), ','), 1)) as i,
          string_to_array(current_setting('search_path'), ',') s)";
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let script = format!(
        "CREATE TABLE loads (at TIMESTAMP PRIMARY KEY, \"Load\" DOUBLE)
           WITH (KAFKA_TOPIC='loads', KEY_FORMAT='JSON', VALUE_FORMAT='JSON');
         INSERT INTO loads VALUES ('2024-03-09T10:00:10', 1), ('2024-03-09T10:00:20', 2);
         SELECT current_setting('server_version_num')::int/100 as version;
         SELECT extversion FROM pg_extension WHERE extname = 'timescaledb';
         SELECT CASE WHEN {ON_PATH} THEN quote_ident(table_name) ELSE 'elsewhere' END AS \"table\"
           FROM information_schema.tables
           WHERE quote_ident(table_schema) NOT IN ('information_schema', 'pg_catalog') ORDER BY 1;
         SELECT quote_ident(column_name) AS \"column\", data_type AS \"type\"
           FROM information_schema.columns
           WHERE CASE WHEN array_length(parse_ident('loads'), 1) = 2
             THEN quote_ident(table_schema) = (parse_ident('loads'))[1]
             ELSE quote_ident(table_name) = 'loads' AND {ON_PATH} END;
         SELECT floor(extract(epoch from at)/60)*60 AS \"time\", avg(\"Load\") FROM loads
           WHERE at BETWEEN '2024-03-09T10:00:00Z' AND '2024-03-09T11:00:00.5Z'
           GROUP BY 1 ORDER BY 1;"
    );
    let wanted = [
        "1400",
        "ksql_processing_log",
        "loads",
        "at|timestamp with time zone",
        "\"Load\"|double precision",
        "1709978400|1.5",
    ];
    assert_eq!(rows(&server, &script), wanted);
}

#[test]
fn copied_rows_survive_a_kill() {
    let sandbox = Sandbox::new();
    sandbox.write("pets.csv", "\u{feff}id,kind\r\n1,\"a,\"\"b\"\"\r\nc\"\r\n\r\n2,\r\n3,\"\"");
    let server = Server::start(&sandbox, &[]);
    let path = sandbox.path("pets.csv");
    rows(&server, &format!("{PETS}\n\\copy pets FROM '{}' CSV HEADER", path.display()));
    let swapped = "COPY pets FROM STDIN CSV HEADER;\nkind,id\n5,6\n";
    psql(&server, "", swapped).exits(3).says("the header has kind in the place of id");
    psql(&server, "", format!("COPY pets FROM '{}';", path.display())).exits(3).says("\\copy");
    server.stop("KILL");
    let server = Server::start(&sandbox, &[]);
    rows(&server, &PETS.replace("TABLE", "TABLE IF NOT EXISTS"));
    // The insert returns once the table has been read up to it.
    let copied = rows(&server, "INSERT INTO pets VALUES (4, 'x'); COPY pets TO STDOUT;");
    assert_eq!(copied, ["1\ta,\"b\"\\r\\nc", "2\t\\N", "3", "4\tx"]);
}

#[test]
fn users_need_tls_and_passwords_and_keep_to_their_roles() {
    let sandbox = Sandbox::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -keyout /dev/stdout";
    let made = Command::new("openssl").args(request.split_whitespace()).output().expect("openssl");
    sandbox.write("server.pem", &Ran::from(made).exits(0).stdout);
    add_user(&sandbox, "ada", "sécret", &["--admin"]);
    add_user(&sandbox, "bob", "other", &[]);
    let server = Server::start(&sandbox, &["--tls-cert=server.pem"]);
    let tls = format!("sslmode=verify-full sslrootcert={}", sandbox.path("server.pem").display());
    let login = |user, password| format!("{tls} user={user} password={password}");

    psql(&server, "sslmode=disable password=sécret", "").exits(2).says("only TLS");
    for (user, password) in [("ada", "other"), ("eve", "other")] {
        psql(&server, &login(user, password), "").exits(2).says("authentication failed");
    }
    psql(&server, &login("ada", "sécret"), PETS).exits(0);
    let bob = login("bob", "other");
    psql(&server, &bob, "SELECT * FROM pets;\n\\d pets").exits(0);
    let changes = [
        "INSERT INTO pets VALUES (1, 'a')",
        "COPY pets FROM STDIN",
        "DELETE FROM pets",
        "DROP TABLE pets",
    ];
    for change in changes {
        psql(&server, &bob, change).exits(3).says("read-only user");
    }
}

#[test]
fn bad_input_gets_a_reason_and_stops_nothing_else() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--max-push-queries=1"]);
    let reply_to = |message: &[u8]| {
        let mut socket = TcpStream::connect(&server.postgres).unwrap();
        socket.write_all(&[b"\0\0\0\x10\0\x03\0\0user\0a\0\0", message].concat()).unwrap();
        let mut reply = Vec::new();
        socket.read_to_end(&mut reply).unwrap();
        String::from_utf8_lossy(&reply).into_owned()
    };
    assert!(reply_to(b"Q\x20\0\0\0").contains("longer than 16 MiB"));
    assert!(reply_to(b"Q\0\0\0\x06\xe9\0").contains("not UTF-8"));
    assert!(reply_to(b"B\0\0\0\x04").contains("08P01"));
    let deep = format!("SELECT {}1{} FROM pg_class", "(".repeat(5000), ")".repeat(5000));
    psql(&server, "", deep).exits(3).says("nests at most");
    let declare = |name| format!("DECLARE {name} CURSOR FOR SELECT * FROM pets EMIT CHANGES;");
    psql(&server, "", [PETS, &declare("a"), &declare("b")].concat()).exits(3).says("push queries");
    assert_eq!(rows(&server, "SELECT 1 + 1"), ["2"]);
}

#[test]
fn a_failed_expression_gives_a_warning() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let ran = psql(&server, "", "SELECT 1 / 0;");
    let said = &ran.exits(0).stderr;
    assert!(said.contains("WARNING") && said.contains("zero"), "{said}");
}

#[test]
fn metrics_are_tables() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let script = "CREATE STREAM s (v INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');
        CREATE STREAM shares AS SELECT 6 / v AS share FROM s;
        SELECT state, rows_read FROM pg_stat_queries;
        INSERT INTO s VALUES (0), (2), (3);
        SELECT rows_read, rows_written, bad_records FROM pg_stat_queries;
        SELECT max(rows_in) FROM pg_stat_operators;";
    assert_eq!(rows(&server, script), ["running|0", "3|2|1", "3"]);
    let metrics = server.get("/metrics").body;
    assert!(metrics.contains("freshet_query_operator_seconds_total{query="), "{metrics}");
}

#[test]
fn a_statement_timeout_ends_a_query_that_is_computing() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let script = "SET statement_timeout = 300;
        SELECT COUNT(*) FROM UNNEST(GENERATE_SERIES(1, 9000)) a (x),
          UNNEST(GENERATE_SERIES(x, 9000)) b (y), UNNEST(GENERATE_SERIES(y, 9000)) c (z);";
    let ran = psql(&server, "", script);
    assert!(ran.exits(3).stderr.contains("time limit of 300ms"));
    assert_eq!(rows(&server, "SELECT 1;"), ["1"]);
}
