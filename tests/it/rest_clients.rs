//! ksqlDB's clients, unmodified. The scripts in `tests/clients` make the assertions.

use std::env;
use std::io::Write;
use std::process::Command;

use crate::rest_support::Server;
use crate::support::{Ran, Sandbox, root};

/// What `cargo xtask test` has installed. Without it, this says that a test is skipped.
pub fn installed(variable: &str) -> Option<String> {
    let path = env::var(variable).ok();
    if path.is_none() {
        let missing = format!("{variable} is not set; `cargo xtask test` sets it");
        assert!(env::var("CI").as_deref() != Ok("true"), "{missing}");
        // Unlike `eprintln!`, this is not captured.
        let mut stderr = std::io::stderr();
        writeln!(stderr, "SKIPPED a client: {missing}").unwrap();
    }
    path
}

pub fn succeeds(command: &mut Command) {
    command.current_dir(root().join("tests/clients")).env("no_proxy", "*");
    Ran::from(command.output().unwrap()).exits(0);
}

#[test]
fn python_and_a_websocket() {
    let Some(python) = installed("FRESHET_TEST_PYTHON") else { return };
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    succeeds(Command::new(python).args(["ksqldb_python.py", &server.http]));
}

#[test]
fn node() {
    let Some(modules) = installed("FRESHET_TEST_NODE_PATH") else { return };
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &[]);
    let arguments = ["ksqldb_node.js", server.http.rsplit_once(':').unwrap().1];
    succeeds(Command::new("node").args(arguments).env("NODE_PATH", modules));
}
