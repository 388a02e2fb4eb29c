//! `cargo xtask`: the commands that need more than Cargo.

mod dist;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use anyhow::Result;
use xtask::{Broker, kafka_classpath, node_modules, python, root, run};

const USAGE: &str = "\
Usage: cargo xtask COMMAND

  test [ARGS]   Run `cargo test --workspace ARGS` with a Kafka broker, Python and Node at hand
  bench [ARGS]  Build for release and run `freshet-bench ARGS`
  chaos [ARGS]  Check exactly-once results while the engine and a broker are killed; see --help
  dist [BINARY] Build for release, or take BINARY, and pack it with the manual in target/dist
  broker        Run a Kafka broker until Ctrl-C, and print the variables that tests read
  python        Print the path of the Python that has the tests' packages";

fn main() -> ExitCode {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let outcome = match arguments.split_first().map(|(command, rest)| (command.as_str(), rest)) {
        Some(("test", rest)) => test(rest),
        Some(("bench", rest)) => bench(rest),
        Some(("chaos", rest)) => chaos(rest),
        Some(("dist", [])) => build_release().and_then(|binary| dist(&binary)),
        Some(("dist", [binary])) if !binary.starts_with('-') => dist(Path::new(binary)),
        Some(("broker", [])) => broker(),
        Some(("python", [])) => python().map(|path| println!("{}", path.display())),
        _ => {
            eprintln!("{USAGE}");
            return ExitCode::from(2);
        }
    };
    outcome
        .inspect_err(|error| eprintln!("error: {error:#}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn test(arguments: &[String]) -> Result<()> {
    let (_broker, variables) = test_environment()?;
    run(cargo().args(["test", "--workspace"]).args(arguments).envs(variables))
}

fn bench(arguments: &[String]) -> Result<()> {
    build_release()?;
    run(cargo().args(["run", "--release", "--package", "freshet-bench", "--"]).args(arguments))
}

fn dist(binary: &Path) -> Result<()> {
    dist::archive(binary).map(|archive| println!("{}", archive.display()))
}

/// Tells where the binary is.
fn build_release() -> Result<PathBuf> {
    run(cargo().args(["build", "--release", "--package", "freshet-cli"]))?;
    // This program lies in the same target directory, wherever that has been put.
    Ok(env::current_exe()?.with_file_name("../release/freshet"))
}

fn chaos(arguments: &[String]) -> Result<()> {
    // The same selection of packages as the tests, so that nothing is compiled twice.
    run(cargo().args(["build", "--workspace", "--all-targets"]))?;
    run(Command::new(env::current_exe()?.with_file_name("freshet-chaos")).args(arguments))
}

fn broker() -> Result<()> {
    let (_broker, variables) = test_environment()?;
    for (name, value) in variables {
        println!("export {name}='{}'", value.replace('\'', r"'\''"));
    }
    eprintln!("The broker is running. Ctrl-C stops it.");
    loop {
        std::thread::park();
    }
}

/// Starts a broker, and gives the variables through which tests find it and the other tools.
fn test_environment() -> Result<(Broker, Vec<(&'static str, String)>)> {
    let (classpath, python) = (kafka_classpath()?, python()?);
    let broker = Broker::start()?;
    let mut variables = vec![
        ("FRESHET_TEST_KAFKA_CLASSPATH", classpath),
        ("FRESHET_TEST_NODE_PATH", node_modules()?.display().to_string()),
        ("FRESHET_TEST_PYTHON", python.display().to_string()),
    ];
    variables.extend(broker.variables());
    Ok((broker, variables))
}

fn cargo() -> Command {
    let mut command = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    command.current_dir(root());
    // Build scripts that watch these would run again if they saw this crate's values.
    for (name, _) in env::vars_os() {
        let is_ours =
            |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
        if name.to_str().is_some_and(is_ours) {
            command.env_remove(name);
        }
    }
    command
}
