//! A server in a sandbox, and curl to talk to it.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Ran, Sandbox};

pub const PETS: &str = "CREATE TABLE pets (id INT PRIMARY KEY, kind STRING) \
                        WITH (KAFKA_TOPIC='pets', VALUE_FORMAT='JSON');";

/// Killed when it is dropped.
pub struct Server {
    process: Child,
    log: Option<JoinHandle<String>>,
    /// `host:port`
    pub http: String,
    pub postgres: String,
    pub scheme: &'static str,
    /// Given to curl before any others.
    pub flags: Vec<String>,
}

pub struct Reply {
    pub status: u16,
    pub body: String,
}

/// A response that is still arriving.
pub struct Streamed(Child, Lines<BufReader<ChildStdout>>);

pub fn add_user(sandbox: &Sandbox, name: &str, password: &str, flags: &[&str]) {
    let mut command = sandbox.command(&[&["user", "add", name], flags].concat());
    let mut process = command.stdin(Stdio::piped()).spawn().unwrap();
    writeln!(process.stdin.take().unwrap(), "{password}").unwrap();
    Ran::from(process.wait_with_output().unwrap()).exits(0);
}

impl Server {
    pub fn start(sandbox: &Sandbox, flags: &[&str]) -> Self {
        let ports = ["server", "--listen=127.0.0.1:0", "--pg-listen=127.0.0.1:0", "--workers=2"];
        let mut process = sandbox.command(&[&ports, flags].concat()).spawn().unwrap();
        let mut lines = BufReader::new(process.stderr.take().unwrap()).lines().map(Result::unwrap);
        let mut log = String::new();
        let listening = lines.by_ref().find_map(|line| {
            log.push_str(&line);
            serde_json::from_str(&line).ok().filter(|entry: &Value| entry["message"] == "listening")
        });
        let listening = listening.expect(&log);
        let [http, postgres] =
            ["http", "postgres"].map(|key| listening[key].as_str().unwrap().to_owned());
        let log = Some(thread::spawn(move || lines.fold(log, |log, line| log + "\n" + &line)));
        Self { process, log, http, postgres, scheme: "http", flags: Vec::new() }
    }

    /// Sends a signal, and gives the exit status and the log.
    pub fn stop(mut self, signal: &str) -> (Option<i32>, String) {
        let kill = format!("kill -{signal} {}", self.process.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        (self.process.wait().unwrap().code(), self.log.take().unwrap().join().unwrap())
    }

    fn curl(&self, path: &str, body: Option<&str>, flags: &[&str]) -> Child {
        let mut command = Command::new("curl");
        command.args(["--silent", "--no-buffer", "--noproxy", "*", "--max-time", "120"]);
        command
            .args(&self.flags)
            .args(flags)
            .args(body.iter().flat_map(|_| ["--data-binary", "@-"]));
        command.arg(format!("{}://{}{path}", self.scheme, self.http));
        let mut curl = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("curl");
        curl.stdin.take().unwrap().write_all(body.unwrap_or_default().as_bytes()).unwrap();
        curl
    }

    /// A POST if there is a body. The status is 0 if there is no answer.
    pub fn request(&self, path: &str, body: Option<&str>, flags: &[&str]) -> Reply {
        let curl = self.curl(path, body, &[flags, &["--write-out", "%{http_code}"]].concat());
        let mut body = String::from_utf8(curl.wait_with_output().unwrap().stdout).unwrap();
        Reply { status: body.split_off(body.len() - 3).parse().unwrap(), body }
    }

    pub fn get(&self, path: &str) -> Reply {
        self.request(path, None, &[])
    }

    pub fn sql(&self, path: &str, sql: &str, flags: &[&str]) -> Reply {
        self.request(path, Some(&json!({"ksql": sql}).to_string()), flags)
    }

    #[track_caller]
    pub fn ksql(&self, sql: &str) -> Value {
        self.sql("/ksql", sql, &[]).json()
    }

    #[track_caller]
    pub fn rows(&self, sql: &str) -> Value {
        let all = self.sql("/query-stream", sql, &["-H", "Accept: application/json"]).json();
        all.as_array().unwrap()[1..].into()
    }

    pub fn stream(&self, path: &str, body: &Value, flags: &[&str]) -> Streamed {
        let mut curl = self.curl(path, Some(&body.to_string()), flags);
        let lines = BufReader::new(curl.stdout.take().unwrap()).lines();
        Streamed(curl, lines)
    }

    /// A push query whose header has come.
    pub fn subscribe(&self, sql: &str) -> Streamed {
        let mut rows = self.stream("/query-stream", &json!({"sql": sql}), &[]);
        let header = rows.line();
        assert!(header.contains("queryId"), "{header}");
        rows
    }

    #[track_caller]
    pub fn await_metric(&self, line: &str) {
        let start = Instant::now();
        while !self.get("/metrics").body.lines().any(|own| own == line) {
            assert!(start.elapsed() < Duration::from_secs(60), "{}", self.get("/metrics").body);
            thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        drop((self.process.kill(), self.process.wait()));
    }
}

impl Reply {
    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.body);
        serde_json::from_str(&self.body).expect(&self.body)
    }

    #[track_caller]
    pub fn fails(&self, code: u16, part: &str) -> Value {
        let error: Value = serde_json::from_str(&self.body).expect(&self.body);
        assert_eq!((self.status, &error["error_code"]), (code / 100, &json!(code)), "{error}");
        assert!(error["message"].as_str().unwrap().contains(part), "{error}");
        error
    }
}

impl Streamed {
    #[track_caller]
    pub fn line(&mut self) -> String {
        self.1.next().expect("the response has ended").unwrap()
    }

    pub fn rest(&mut self) -> Vec<String> {
        self.1.by_ref().map(Result::unwrap).collect()
    }
}

impl Drop for Streamed {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}
