//! Results compared with DuckDB's. The scripts in `tests/oracle` make the assertions.

use std::env;
use std::process::Command;

use crate::rest_clients::installed;
use crate::rest_support::Server;
use crate::support::{Ran, Sandbox, root};

/// The script's first argument is the address of a server that reads the files of `data`.
fn compare(script: &str, data: &Sandbox, arguments: &[&str]) {
    let Some(python) = installed("FRESHET_TEST_PYTHON") else { return };
    let sandbox = Sandbox::new();
    let server = Server::start(&sandbox, &["--files", data.path("").to_str().unwrap()]);
    let mut command = Command::new(python);
    command.args(["-B", script, &server.http]).args(arguments);
    Ran::from(command.current_dir(root().join("tests/oracle")).output().unwrap()).exits(0);
}

/// Each seed makes 25 queries. `FRESHET_ORACLE_SEEDS` asks for more of them.
#[test]
fn generated_queries() {
    let seeds = env::var("FRESHET_ORACLE_SEEDS").unwrap_or_else(|_| "6".into());
    compare("generated.py", &Sandbox::new(), &["0", &seeds]);
}

#[test]
fn tpch() {
    let data = Sandbox::new();
    compare("tpch.py", &data, &["check", data.path("").to_str().unwrap(), "0.01", "1"]);
}
