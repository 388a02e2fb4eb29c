//! `--checkpoints`, with the S3 server of `tests/mock_s3.py`.

use std::fs;
use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::json;

use super::NUMBERS;
use super::client::Broker;
use crate::recovery::{DAMAGES, damage_state};
use crate::rest_clients::installed;
use crate::support::{Ran, Sandbox, root};

/// The view's rows fill files of several parts.
const QUERIES: &str = "CREATE STREAM copied AS SELECT n FROM s;
    CREATE MATERIALIZED VIEW wide AS SELECT n, RPAD('', 100000, 'ab') AS text FROM s;
    SELECT SUM(n) AS total FROM wide WHERE LEN(text) = 100000;";
const ADDRESS: &str = "s3://saved/some/place/";
const SECRETS: [(&str, &str); 3] = [
    ("AWS_ACCESS_KEY_ID", "hidden-key"),
    ("AWS_SECRET_ACCESS_KEY", "hidden-secret"),
    ("AWS_SESSION_TOKEN", "hidden-token"),
];

struct Deployment {
    broker: Broker,
    sandbox: Sandbox,
    server: Child,
    replies: Lines<BufReader<ChildStdout>>,
    url: String,
}

impl Deployment {
    fn new() -> Option<Self> {
        let (broker, python) = (Broker::find()?, installed("FRESHET_TEST_PYTHON")?);
        let mut server = Command::new(python);
        server.arg(root().join("tests/mock_s3.py")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut server = server.spawn().unwrap();
        let mut replies = BufReader::new(server.stdout.take().unwrap()).lines();
        let url = replies.next().unwrap().unwrap();
        broker.create("s", 1);
        let sandbox = broker.sandbox(&format!("{NUMBERS}{QUERIES}"));
        Some(Self { broker, sandbox, server, replies, url })
    }

    /// The bucket's keys, once these have been given other contents.
    fn spoil(&mut self, keys: &[String]) -> Vec<String> {
        writeln!(self.server.stdin.as_ref().unwrap(), "{}", keys.join(" ")).unwrap();
        self.replies.next().unwrap().unwrap().split_whitespace().map(String::from).collect()
    }

    fn run(&self, flags: &[&str]) -> Ran {
        let mut command = self.sandbox.command(&["run", "script.sql", "--data-dir", "data"]);
        command.args(self.broker.flags()).args(["--workers", "2"]).args(flags);
        command.env_clear().envs(SECRETS).env("AWS_ENDPOINT_URL", &self.url);
        let ran = Ran::from(command.output().unwrap());
        assert!(!format!("{ran:?}").contains("hidden"), "{ran:?}");
        ran
    }

    /// Sends twenty more numbers. A run then finds each number once in the view and in the output.
    #[track_caller]
    fn counts_to(&self, last: u64) {
        self.broker.send("s", (last - 19..=last).map(|n| (0, json!({"n": n}))));
        let total = format!("TOTAL\n{}\n", (1..=last).sum::<u64>());
        self.run(&["--checkpoints", ADDRESS]).exits(0).prints(&total);
        assert_eq!(self.broker.consume("COPIED").len() as u64, last);
    }

    fn lose_directory(&self) {
        fs::remove_dir_all(self.sandbox.path("data")).unwrap();
    }
}

impl Drop for Deployment {
    fn drop(&mut self) {
        // Waiting closes its input, which ends it.
        self.server.wait().unwrap();
    }
}

#[test]
fn a_bucket_restores_state_that_is_lost_or_damaged_and_keeps_only_what_is_needed() {
    let Some(mut deployment) = Deployment::new() else { return };
    deployment.counts_to(20);
    let keys = deployment.spoil(&[]);
    assert!(keys.iter().all(|key| key.starts_with("some/place/_freshet_")), "{keys:?}");
    assert!(keys.iter().any(|key| key.ends_with("/1")), "{keys:?}");
    let stray = format!("{}/uncommitted/0", keys[0].rsplitn(3, '/').last().unwrap());
    let foreign = "some/place/another-service/file/0".to_owned();
    deployment.spoil(&[stray, foreign.clone()]);

    deployment.broker.purge("s", 20);
    deployment.lose_directory();
    deployment.counts_to(40);
    damage_state(&deployment.sandbox.path("data"), DAMAGES[1]);
    deployment.counts_to(60);

    let (mut keys, state) = (deployment.spoil(&[]), deployment.sandbox.path("data/state"));
    assert_eq!(keys.pop(), Some(foreign));
    for key in &keys {
        assert!(state.join(key.rsplit('/').nth(1).unwrap()).exists(), "{key} is obsolete");
    }
    deployment.spoil(&keys);
    deployment.lose_directory();
    let ran = deployment.run(&["--checkpoints", ADDRESS]);
    ran.exits(1).says("and so is its copy in s3://saved/some/place").prints("");
}

#[test]
fn a_wrong_or_changed_address_is_refused() {
    let Some(deployment) = Deployment::new() else { return };
    let refused = |flags: &[&str], cause| {
        deployment.run(flags).exits(1).says(cause);
    };
    refused(&["--checkpoints", "s3://absent"], "NoSuchBucket");
    refused(&["--checkpoints", "s3://hidden:hidden@saved"], "takes s3://BUCKET/PREFIX");
    deployment.counts_to(20);
    for flags in [&["--checkpoints", "s3://saved/elsewhere"][..], &[]] {
        refused(flags, "was saved with --checkpoints s3://saved/some/place");
    }
    deployment.counts_to(40);
}
