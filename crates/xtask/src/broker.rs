//! A Kafka cluster of one node, on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::{kafka_classpath, root, run};

const CLUSTER_ID: &str = "ZnJlc2hldC10ZXN0LWlkMQ";
const START_TIMEOUT: Duration = Duration::from_secs(120);
const JAVA_OPTIONS: [&str; 3] = [
    "-XX:+UseSerialGC",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",
];
const READY_LINE: &str = "Kafka Server started";

/// Runs a command until its own input closes, then kills it and removes a directory. The input
/// closes however this process ends, so not even `kill -9` leaves a broker behind.
const SUPERVISOR: &str = r#"
directory=$1; shift
"$@" >&2 &
echo $!
read -r _
kill -9 $!; wait; rm -rf "$directory"
"#;

/// A running broker. Dropping it stops it and removes its data.
pub struct Broker {
    address: String,
    pid: u32,
    supervisor: Child,
    _directory: TempDir,
}

impl Broker {
    /// Starts a broker on free ports, and waits until it serves clients.
    pub fn start() -> Result<Self> {
        let classpath = kafka_classpath()?;
        let directory = TempDir::with_prefix_in("broker-", root().join("target"))?;
        let (properties, log) = (directory.path().join("properties"), directory.path().join("log"));
        let ports = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
        let (address, controller) = (ports[0].local_addr()?, ports[1].local_addr()?);
        let settings = format!(
            "{}listeners=PLAINTEXT://{address},CONTROLLER://{controller}\n\
             controller.quorum.voters=1@{controller}\n\
             log.dirs=data\n",
            include_str!("../broker.properties"),
        );
        fs::write(&properties, settings)?;

        run(Command::new("java")
            .current_dir(&directory)
            .args(["-XX:TieredStopAtLevel=1", "-cp", &classpath])
            .args(JAVA_OPTIONS)
            .args(["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config"])
            .arg(&properties)
            .stdout(Stdio::null()))
        .context("cannot format the broker's storage; Kafka 4 needs Java 17 or later")?;

        drop(ports);
        let mut supervisor = Command::new("sh")
            .current_dir(&directory)
            .args(["-c", SUPERVISOR, "sh"])
            .arg(directory.path())
            .args(["java", "-Xmx1g", "-cp", &classpath])
            .args(JAVA_OPTIONS)
            .arg("kafka.Kafka")
            .arg(&properties)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(File::create(&log)?)
            // Out of reach of Ctrl-C, so that it lives to clean up.
            .process_group(0)
            .spawn()?;
        let mut pid = String::new();
        BufReader::new(supervisor.stdout.take().context("no pipe")?).read_line(&mut pid)?;
        let (address, pid) = (address.to_string(), pid.trim().parse()?);
        let broker = Self { address, pid, supervisor, _directory: directory };

        let start = Instant::now();
        loop {
            let output = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
            if output.contains(READY_LINE) {
                return Ok(broker);
            }
            let may_yet = !output.contains("fatal exception") && start.elapsed() < START_TIMEOUT;
            ensure!(may_yet, "the broker did not start:\n{output}");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// `host:port`, for clients.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The id of the Java process.
    pub fn pid(&self) -> u32 {
        self.pid
    }
}

impl Drop for Broker {
    fn drop(&mut self) {
        // Waiting closes the supervisor's input first.
        self.supervisor.wait().ok();
    }
}
