//! What the server refuses.

use std::io::Read;
use std::net::TcpStream;
use std::os::unix::fs::symlink;
use std::process::Command;

use serde_json::json;

use crate::rest_support::{PETS, Server, add_user};
use crate::support::{Ran, Sandbox};

#[test]
fn only_loopback_is_listened_on_without_users() {
    for flags in [
        ["--listen=0.0.0.0:0", "--pg-listen=127.0.0.1:0"],
        ["--listen=127.0.0.1:0", "--pg-listen=[::]:0"],
    ] {
        Sandbox::new().freshet(&["server", flags[0], flags[1]]).exits(1).says("freshet user add");
    }
    Sandbox::new().freshet(&["server", "--users=misspelt.json"]).exits(2).says("no users");
}

#[test]
fn users_keep_to_their_roles_and_secrets_stay_secret() {
    let sandbox = Sandbox::new();
    add_user(&sandbox, "ada", "hunter2:a", &["--admin"]);
    add_user(&sandbox, "bob", "hunter2:b", &[]);
    add_user(&sandbox, "eve", "hunter2:e", &[]);
    sandbox.freshet(&["user", "remove", "eve"]).exits(0);
    sandbox.freshet(&["user", "list"]).prints("ada\tadmin\nbob\tread-only\n");
    let server = Server::start(&sandbox, &["--log-level=trace", "--set=sasl.password=hunter2"]);
    let (ada, bob) = (&["-u", "ada:hunter2:a"], &["-u", "bob:hunter2:b"]);
    server.sql("/ksql", PETS, ada).json();

    for path in ["/info", "/metrics", "/nowhere"] {
        server.get(path).fails(40100, "password");
    }
    assert_eq!(server.get("/chc/ready").json(), json!({}));
    for wrong in ["ada:hunter2:b", "eve:hunter2:e", "hunter2:"] {
        server.sql("/ksql", "SHOW TABLES;", &["-u", wrong]).fails(40100, "wrong");
    }
    for sql in [
        "INSERT INTO pets VALUES (1, 'cat');",
        "SHOW TABLES; DROP TABLE pets;",
        "TERMINATE ALL;",
        "ALTER SYSTEM 'auto.offset.reset'='latest';",
    ] {
        server.sql("/ksql", sql, bob).fails(40300, "read-only");
    }
    for path in ["/inserts-stream", "/ksql/terminate"] {
        server.request(path, Some(r#"{"target":"pets"}"#), bob).fails(40300, "read-only");
    }
    let close_as_bob = |owner: &[&str]| {
        let push = json!({"sql": "SELECT * FROM pets EMIT CHANGES;"});
        let mut rows = server.stream("/query-stream", &push, owner);
        server.request("/close-query", Some(&rows.line()), bob).status
    };
    assert_eq!([close_as_bob(ada), close_as_bob(bob)], [403, 200]);

    let shown = [
        server.sql("/ksql", "SHOW PROPERTIES;", bob).json().to_string(),
        server.sql("/ksql", "SET 'ssl.key.password'='hunter2';", ada).fails(40001, "").to_string(),
        std::fs::read_to_string(sandbox.path("freshet-data/users.json")).unwrap(),
        server.stop("TERM").1,
    ];
    assert!(shown.iter().all(|text| !text.contains("hunter2")), "{shown:?}");
}

#[test]
fn other_origins_and_hosts_are_forbidden() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--allow-host=sql.test"]);
    for version in ["--http1.1", "--http2-prior-knowledge"] {
        let with = |header: &str| server.sql("/ksql", "SHOW TABLES;", &[version, "-H", header]);
        for origin in ["http://elsewhere.test", "http://127.0.0.1:1", "null"] {
            with(&format!("Origin: {origin}")).fails(40300, "origin");
        }
        for host in ["elsewhere.test", "localhost.elsewhere.test:8088", "127.0.0.1.test"] {
            with(&format!("Host: {host}")).fails(40300, "--allow-host");
        }
        for own in
            [&format!("Origin: http://{}", server.http), "Host: localhost", "Host: SQL.test:1"]
        {
            with(own).json();
        }
    }
}

#[test]
fn tls_takes_one_file_and_offers_both_versions() {
    let sandbox = Sandbox::new();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test \
                   -addext subjectAltName=IP:127.0.0.1 -keyout /dev/stdout";
    let made = Command::new("openssl").args(request.split_whitespace()).output().expect("openssl");
    sandbox.write("server.pem", &Ran::from(made).exits(0).stdout);
    let mut server = Server::start(&sandbox, &["--tls-cert=server.pem"]);
    assert_eq!(server.get("/info").status, 0);
    server.scheme = "https";
    server.flags = vec!["--cacert".into(), sandbox.path("server.pem").display().to_string()];
    for (flag, version) in [("--http1.1", "HTTP/1.1 200"), ("--http2", "HTTP/2 200")] {
        assert!(server.request("/info", None, &[flag, "--include"]).body.starts_with(version));
    }
}

#[test]
fn files_stay_inside_their_directory() {
    let sandbox = Sandbox::new();
    sandbox
        .write("open/a.csv", "n\n1\n")
        .write("open/mixed/b.csv", "n\n2\n")
        .write("secret.csv", "n\n3\n");
    let link = |target, name| symlink(sandbox.path(target), sandbox.path(name)).unwrap();
    link("secret.csv", "open/mixed/link.csv");
    link("", "open/up");
    link("absent.csv", "open/dangling.csv");
    let read = |path: &str| format!("CREATE STREAM s WITH (FILE='{path}', VALUE_FORMAT='CSV');");
    let write = |path: &str| format!("CREATE STREAM w WITH (FILE='{path}') AS SELECT * FROM s;");

    let server = Server::start(&sandbox, &[]);
    for path in ["open/a.csv", "-"] {
        server.sql("/ksql", &read(path), &[]).fails(40001, "--files DIR");
    }
    drop(server);
    let server = Server::start(&sandbox, &["--files=open"]);
    let absolute = sandbox.path("secret.csv").display().to_string();
    for path in
        ["../secret.csv", &absolute, "mixed/link.csv", "mixed/*.csv", "up/secret.csv", "u?/s*", "-"]
    {
        server.sql("/ksql", &read(path), &[]).fails(40001, "must stay inside");
    }
    server.ksql(&read("a*.csv"));
    assert_eq!(server.rows("SELECT * FROM s;"), json!([[1]]));
    for path in ["../out.csv", "new/../../out.csv", "up/out.csv", "dangling.csv"] {
        server.sql("/ksql", &write(path), &[]).fails(40001, "must stay inside");
    }
    link("secret.csv", "open/added.csv");
    server.sql("/query", "SELECT * FROM s;", &[]).fails(40001, "must stay inside");
    server.sql("/ksql", &write("out.csv"), &[]).fails(40001, "must stay inside");
}

#[test]
fn requests_push_queries_and_connections_are_limited() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--max-push-queries=1"]);
    server.ksql(PETS);
    let large = " ".repeat((16 << 20) + 1);
    for path in ["/ksql", "/inserts-stream"] {
        server.request(path, Some(&large), &[]).fails(41300, "16 MiB");
    }
    let push = "SELECT * FROM pets EMIT CHANGES;";
    let first = server.subscribe(push);
    server.sql("/query", push, &[]).fails(40003, "--max-push-queries");
    drop(first);
    server.await_metric("freshet_push_queries 0");

    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--max-connections=1"]);
    let silent = TcpStream::connect(&server.http).unwrap();
    assert_eq!(server.get("/info").status, 0);
    drop(silent);
    server.await_metric("freshet_push_queries 0");
}

#[test]
fn clients_that_stall_and_queries_that_last_are_ended() {
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--client-timeout=2"]);
    let mut silent = TcpStream::connect(&server.http).unwrap();
    server.ksql("CREATE STREAM s (n INT) WITH (KAFKA_TOPIC='s', VALUE_FORMAT='JSON');");
    let wide = "SELECT LPAD('', n, 'x'), EXPLODE(GENERATE_SERIES(1, 400)) FROM s";
    let sql = format!("{wide} EMIT CHANGES LIMIT 400;");
    let (mut stalled, mut reading) = (server.subscribe(&sql), server.subscribe(&sql));
    // More than the sockets hold.
    server.ksql("INSERT INTO s VALUES (100000);");
    assert_eq!(reading.rest().len(), 400);
    server.await_metric("freshet_push_queries 0");
    assert!(stalled.rest().last().unwrap().contains("did not keep up"));
    assert_eq!(silent.read(&mut [0]).unwrap(), 0);

    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--query-timeout=1"]);
    let endless = "WITH RECURSIVE up (n) AS (SELECT CAST(0 AS BIGINT) UNION SELECT n + 1 FROM up) \
                   SELECT COUNT(*) FROM up;";
    server.sql("/query", endless, &[]).fails(50000, "--query-timeout");
}

/// None of them would end in an hour.
const RUNAWAYS: [&str; 2] = [
    "SELECT COUNT(*) FROM numbers a JOIN numbers b ON a.n + b.n >= 0 JOIN numbers c ON a.n + b.n + c.n >= 0;",
    "SELECT COUNT(*) FROM numbers, UNNEST(GENERATE_SERIES(1, 9000)) a (x), UNNEST(GENERATE_SERIES(1, 9000)) b (y) WHERE x + y + n < 0;",
];

fn with_numbers(sandbox: &Sandbox, flags: &[&str]) -> Server {
    let server = Server::start(sandbox, flags);
    let rows: Vec<_> = (0..3000).map(|n| format!("({n}, 0)")).collect();
    server.ksql(&format!(
        "CREATE TABLE numbers (n INT PRIMARY KEY, v INT) WITH (KAFKA_TOPIC='n', VALUE_FORMAT='JSON');
         INSERT INTO numbers VALUES {};",
        rows.join(", ")
    ));
    server
}

#[test]
fn a_runaway_query_is_cancelled_and_takes_nothing_down() {
    let sandbox = Sandbox::new();
    let server = with_numbers(&sandbox, &["--query-timeout=1"]);
    for query in RUNAWAYS {
        server.sql("/query", query, &[]).fails(50000, "--query-timeout");
        server.ksql("INSERT INTO numbers VALUES (1, 1);");
    }
    assert_eq!(server.stop("TERM").0, Some(0));
}

#[test]
fn a_query_is_cancelled_at_its_memory_limit() {
    let sandbox = Sandbox::new();
    let server = with_numbers(&sandbox, &["--query-memory=4"]);
    let endless = "WITH RECURSIVE up (n) AS (SELECT n FROM numbers UNION SELECT n + 3000 FROM up) \
                   SELECT COUNT(*) FROM up;";
    for query in [RUNAWAYS[0], endless] {
        server.sql("/query", query, &[]).fails(50000, "--query-memory");
    }
    assert_eq!(server.rows("SELECT COUNT(*) FROM numbers;")[0][0], 3000);
    assert_eq!(server.stop("TERM").0, Some(0));
}
