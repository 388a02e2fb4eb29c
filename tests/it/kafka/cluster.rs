//! Several servers with one service id. `cargo xtask chaos --cluster` also cuts their network.

use std::net::TcpListener;
use std::process::Command;
use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::client::{Broker, PATIENCE};
use crate::rest_support::{Server, add_user};
use crate::support::{Ran, Sandbox};

const SCRIPT: &str = "
    CREATE STREAM s (k INT) WITH (KAFKA_TOPIC='${own}s', VALUE_FORMAT='JSON', PARTITIONS=1);
    CREATE TABLE counts AS SELECT k, COUNT(*) AS n FROM s GROUP BY k;";
const KEYS: usize = 50;
const SECRET: &str = "correct horse battery staple";

fn flags<'a>(broker: &'a Broker, directory: &'a str, more: &[&'a str]) -> Vec<&'a str> {
    [&broker.flags()[..4], &["--data-dir", directory], more].concat()
}

/// Waits until the members have these roles, and gives their rows.
#[track_caller]
fn await_roles(server: &Server, roles: &[&str]) -> Vec<Value> {
    let start = Instant::now();
    loop {
        let reply = server.sql("/ksql", "SHOW CLUSTER;", &[]).body;
        let rows = reply.parse::<Value>().unwrap_or_default()[0]["rows"].as_array().cloned();
        let rows = rows.unwrap_or_default();
        if rows.iter().map(|row| &row["ROLE"]).eq(roles) {
            return rows;
        }
        assert!(start.elapsed() < PATIENCE, "{reply}");
        sleep(Duration::from_millis(50));
    }
}

/// Inserts each key once more, and checks that all have been counted so many times.
#[track_caller]
fn count_to(server: &Server, times: usize) {
    let values = Vec::from_iter((0..KEYS).map(|k| format!("({k})"))).join(", ");
    server.ksql(&format!("INSERT INTO s VALUES {values};"));
    assert_eq!(server.rows("SELECT n FROM counts;"), json!(vec![[times]; KEYS]));
}

#[test]
fn servers_share_the_work_and_a_standby_takes_over() {
    let Some(broker) = Broker::find() else { return };
    let sandbox = broker.sandbox(SCRIPT);
    let start = |directory, more| Server::start(&sandbox, &flags(&broker, directory, more));
    let first = start("a", &["--script=script.sql"]);
    count_to(&first, 1);
    // Only the saved state can tell of these rows from now on.
    broker.purge("s", KEYS as i64);

    let (second, standby) = (start("b", &[]), start("c", &["--standby"]));
    await_roles(&standby, &["leader", "worker", "standby"]);
    let mut changes =
        second.subscribe("SELECT k, n FROM counts WHERE k = 7 AND n = 2 EMIT CHANGES;");
    count_to(&standby, 2);
    assert_eq!(changes.line(), "[7,2]");

    // The topic has one partition, yet both hold state.
    let members = await_roles(&second, &["leader", "worker", "standby"]);
    let holds = |member: &Value| member["STATE_BYTES"].as_u64().unwrap() > 0;
    assert_eq!(Vec::from_iter(members.iter().map(holds)), [true, true, false]);
    let partition = json!(format!("{}: 0", broker.topic("s")));
    assert_eq!(members.iter().filter(|member| member["PARTITIONS"] == partition).count(), 1);
    let status = second.get("/clusterStatus").json();
    for (server, role) in [(&first, "leader"), (&second, "worker"), (&standby, "standby")] {
        assert_eq!(status["clusterStatus"][&server.http]["role"], role, "{status}");
    }

    first.stop("KILL");
    assert_eq!(await_roles(&second, &["leader", "worker"])[1]["HTTP"], standby.http);
    count_to(&standby, 3);
    let (host, port) = standby.postgres.split_once(':').unwrap();
    let mut psql = Command::new("psql");
    psql.args(["-h", host, "-p", port, "-AtXc", "SELECT SUM(n) FROM counts"]);
    Ran::from(psql.output().unwrap()).exits(0).prints("150\n");

    assert_eq!(second.stop("TERM").0, Some(0));
    await_roles(&standby, &["leader"]);
    count_to(&standby, 4);
    let written = Vec::from_iter(broker.consume("COUNTS").into_iter().map(|(_, row)| row));
    let expected = (1..=4).flat_map(|n| vec![json!({"N": n}); KEYS]);
    assert_eq!(written, Vec::from_iter(expected));
}

#[test]
fn a_server_that_differs_is_refused_and_disturbs_nobody() {
    let Some(broker) = Broker::find() else { return };
    let sandbox = broker.sandbox(SCRIPT);
    sandbox.write("secret", SECRET).write("guess", SECRET.to_uppercase()).write("other.sql", "");
    let own = ["--script=script.sql", "--peer-secret=secret"];
    let first = Server::start(&sandbox, &flags(&broker, "a", &own));
    add_user(&sandbox, "ada", "open sesame, please", &["--users=users.json"]);
    for (more, why) in [
        (&["--workers=2"][..], "another --peer-secret"),
        (&["--workers=2", "--peer-secret=guess"], "another --peer-secret"),
        (&["--workers=3", own[1]], "its --workers is 2, and this process's is 3"),
        (&["--workers=2", own[1], "--script=other.sql"], "its --script is"),
        (&["--workers=2", own[1], "--users=users.json"], "its login is off"),
        (&["--peer-listen=0.0.0.0:0"], "Give every process the same --peer-secret"),
    ] {
        let ports = ["server", "--listen=127.0.0.1:0", "--pg-listen=127.0.0.1:0"];
        sandbox.freshet(&[&ports[..], &flags(&broker, "b", more)].concat()).exits(1).says(why);
    }
    count_to(&first, 1);
    let (status, log) = first.stop("TERM");
    assert_eq!((status, log.matches("the cluster is forming").count()), (Some(0), 1), "{log}");
}

fn free_peers() -> String {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().to_string()).join(",")
}

#[test]
fn servers_with_fixed_peers_both_answer_and_end_together() {
    let Some(broker) = Broker::find() else { return };
    let (sandbox, peers) = (broker.sandbox(SCRIPT), free_peers());
    let start = |directory, index| {
        let place = ["--script=script.sql", "--peers", &peers, "--index", index];
        Server::start(&sandbox, &flags(&broker, directory, &place))
    };
    let (second, first) = (start("b", "1"), start("a", "0"));
    await_roles(&second, &["leader", "worker"]);
    count_to(&second, 1);
    count_to(&first, 2);
    assert_eq!(first.stop("TERM").0, Some(0));
    assert_eq!(second.stop("0").0, Some(0));
}

#[test]
fn fixed_peers_prove_their_secret() {
    let (sandbox, peers) = (Sandbox::new(), free_peers());
    sandbox.write("secret", SECRET).write("short", "pin").write("script.sql", "SHOW CLUSTER;");
    let peer = |index, more: &[&str]| {
        let place = ["run", "script.sql", "--format=csv", "--peers", &peers, "--index", index];
        sandbox.command(&[&place, more].concat())
    };
    let run = |more| Ran::from(peer("1", more).output().unwrap());
    let first = peer("0", &["--peer-secret=secret"]).spawn().unwrap();
    run(&["--peer-secret=short"]).exits(2).says("at least 16 bytes");
    run(&[]).exits(1).says("another --peer-secret");
    run(&["--peer-secret=secret"]).exits(0);
    let first = Ran::from(first.wait_with_output().unwrap());
    let roles = first.exits(0).stdout.lines().map(|line| line.split(',').nth(2).unwrap());
    assert_eq!(Vec::from_iter(roles), ["ROLE", "leader", "worker"]);
}
