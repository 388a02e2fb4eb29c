//! A Kafka cluster of one node, on loopback.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Lines, Write};
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, ChildStdout, Command, Stdio};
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
/// closes however this process ends, so not even `kill -9` leaves a broker behind. A line of input
/// kills the command and starts it again.
const SUPERVISOR: &str = r#"
directory=$1; shift
while :; do
  : >log
  "$@" >>log 2>&1 &
  echo $!
  read -r _; closed=$?
  kill -9 $!; wait 2>/dev/null
  [ $closed = 0 ] || break
done
rm -rf "$directory"
"#;

/// A running broker. Dropping it stops it and removes its data.
pub struct Broker {
    /// Of the plain listener, the one for SASL over TLS, and the one that asks for a certificate.
    addresses: [String; 3],
    supervisor: Child,
    pids: Lines<BufReader<ChildStdout>>,
    pid: u32,
    directory: TempDir,
}

impl Broker {
    /// Starts a broker on free ports, and waits until it serves clients.
    pub fn start() -> Result<Self> {
        Self::start_on("127.0.0.1")
    }

    /// For a network of the caller's own.
    pub fn start_on(host: &str) -> Result<Self> {
        let classpath = kafka_classpath()?;
        let directory = TempDir::with_prefix_in("broker-", root().join("target"))?;
        let properties = directory.path().join("properties");
        let ports = [(); 4].map(|()| TcpListener::bind((host, 0)));
        let ports = ports.into_iter().collect::<Result<Vec<_>, _>>()?;
        let address = |index: usize| ports[index].local_addr().map(|address| address.to_string());
        let [plain, sasl, mutual, controller] =
            [address(0)?, address(1)?, address(2)?, address(3)?];
        let settings = format!(
            "{}listeners=PLAINTEXT://{plain},SASL://{sasl},MUTUAL://{mutual},CONTROLLER://{controller}\n\
             controller.quorum.voters=1@{controller}\n\
             log.dirs=data\n",
            include_str!("../broker.properties"),
        );
        fs::write(&properties, settings)?;
        certify(directory.path(), "trusted")?;
        certify(directory.path(), "stranger")?;

        let users = ["256", "512"]
            .map(|bits| format!("--add-scram=SCRAM-SHA-{bits}=[name=tester,password=open sesame]"));
        run(Command::new("java")
            .current_dir(&directory)
            .args(["-XX:TieredStopAtLevel=1", "-cp", &classpath])
            .args(JAVA_OPTIONS)
            .args(["kafka.tools.StorageTool", "format", "--cluster-id", CLUSTER_ID, "--config"])
            .arg(&properties)
            .args(users)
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
            // Out of reach of Ctrl-C, so that it lives to clean up.
            .process_group(0)
            .spawn()?;
        let pids = BufReader::new(supervisor.stdout.take().context("no pipe")?).lines();
        let addresses = [plain, sasl, mutual];
        let mut broker = Self { addresses, supervisor, pids, pid: 0, directory };
        broker.await_start()?;
        Ok(broker)
    }

    /// Kills the broker as `kill -9` does, and starts it again on the same ports and data.
    pub fn crash(&mut self) -> Result<()> {
        writeln!(self.supervisor.stdin.as_ref().context("no pipe")?)?;
        self.await_start()
    }

    fn await_start(&mut self) -> Result<()> {
        self.pid = self.pids.next().context("the broker's supervisor has ended")??.parse()?;
        let (start, log) = (Instant::now(), self.directory.path().join("log"));
        loop {
            let output = String::from_utf8_lossy(&fs::read(&log)?).into_owned();
            if output.contains(READY_LINE) {
                return Ok(());
            }
            let may_yet = !output.contains("fatal exception") && start.elapsed() < START_TIMEOUT;
            ensure!(may_yet, "the broker did not start:\n{output}");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// `host:port`, for clients.
    pub fn address(&self) -> &str {
        &self.addresses[0]
    }

    /// The variables through which tests find the listeners and the certificates.
    pub fn variables(&self) -> [(&'static str, String); 4] {
        let [plain, sasl, mutual] = self.addresses.clone();
        [
            ("FRESHET_TEST_KAFKA", plain),
            ("FRESHET_TEST_KAFKA_SASL", sasl),
            ("FRESHET_TEST_KAFKA_MUTUAL", mutual),
            ("FRESHET_TEST_CERTIFICATES", self.directory.path().display().to_string()),
        ]
    }

    /// The id of the Java process.
    pub fn pid(&self) -> u32 {
        self.pid
    }
}

/// Writes a self-signed certificate for the loopback address to `NAME.pem`, and the same with its
/// key to `NAME-key.pem`.
fn certify(directory: &Path, name: &str) -> Result<()> {
    let (certificate, with_key) = (format!("{name}.pem"), format!("{name}-key.pem"));
    run(Command::new("openssl")
        .current_dir(directory)
        .args("req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256".split(' '))
        .args(["-subj", &format!("/CN={name}"), "-addext", "subjectAltName=IP:127.0.0.1"])
        .args(["-out", &certificate, "-keyout", &with_key])
        .stderr(Stdio::null()))?;
    let mut key = File::options().append(true).open(directory.join(with_key))?;
    Ok(key.write_all(&fs::read(directory.join(certificate))?)?)
}

impl Drop for Broker {
    fn drop(&mut self) {
        // Waiting closes the supervisor's input first.
        self.supervisor.wait().ok();
    }
}
