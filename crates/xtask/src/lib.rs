//! Test and benchmark set-up: Kafka's jars, a broker to run from them, and packages for Python and Node.
//!
//! What is fetched stays under `target/`, and is fetched again when its recipe changes.

mod broker;
mod tools;

use std::io::ErrorKind;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

pub use broker::Broker;
pub use tools::{flink_classpath, kafka_classpath, node_modules, python};

/// The root of the workspace.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).expect("the crate is in crates/")
}

/// Runs a command to its end. Fails if it does, and says what to install if it is missing.
pub fn run(command: &mut Command) -> Result<()> {
    let program = command.get_program().to_string_lossy().into_owned();
    let status = match (command.status(), how_to_install(&program)) {
        (Err(error), Some(advice)) if error.kind() == ErrorKind::NotFound => {
            bail!("`{program}` is not on the PATH. Install {advice}.")
        }
        (status, _) => status.with_context(|| format!("cannot run `{program}`"))?,
    };
    ensure!(status.success(), "`{program}` failed ({status})");
    Ok(())
}

fn how_to_install(program: &str) -> Option<&'static str> {
    match program {
        "java" | "javac" => {
            Some("JDK 17 or later: `apt install default-jdk-headless` or `brew install openjdk`")
        }
        "openssl" => Some("OpenSSL: `apt install openssl` or `brew install openssl`"),
        "mvn" => Some("Maven: `apt install maven` or `brew install maven`"),
        "npm" => Some("Node.js 18 or later: `apt install npm` or `brew install node`"),
        "python3" => {
            Some("Python 3.11 or later: `apt install python3-venv` or `brew install python`")
        }
        _ => None,
    }
}
