//! Jars from Maven and packages from PyPI and npm.

use std::fs::{self, File};
use std::io::stderr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result};

use crate::{root, run};

/// A Java class path with Kafka's broker, tools and Streams library.
pub fn kafka_classpath() -> Result<String> {
    classpath("kafka", "crates/xtask/pom.xml")
}

/// A Java class path with Flink SQL.
pub fn flink_classpath() -> Result<String> {
    classpath("flink", "crates/bench/peers/flink/pom.xml")
}

fn classpath(name: &str, pom: &str) -> Result<String> {
    run(Command::new("java").arg("--version").stdout(Stdio::null()))?;
    let jars = fetched(name, pom, |pom, directory| {
        run(Command::new("mvn")
            .args(["--batch-mode", "--quiet", "dependency:copy-dependencies", "--file"])
            .arg(pom)
            .arg("-DincludeScope=runtime")
            .arg(format!("-DoutputDirectory={}", directory.display()))
            .stdout(stderr()))
    })?;
    Ok(jars.join("*").display().to_string())
}

/// A Python interpreter that has the packages of `tests/requirements.txt`.
pub fn python() -> Result<PathBuf> {
    const INTERPRETER: &str = "bin/python";
    let environment = fetched("venv", "tests/requirements.txt", |requirements, directory| {
        run(Command::new("python3").args(["-m", "venv"]).arg(directory).stdout(stderr()))?;
        run(Command::new(directory.join(INTERPRETER))
            .args(["-m", "pip", "install", "--quiet", "--no-compile", "--requirement"])
            .arg(requirements)
            .stdout(stderr()))
    })?;
    Ok(environment.join(INTERPRETER))
}

/// The packages of `tests/clients/package-lock.json`, for `NODE_PATH`.
pub fn node_modules() -> Result<PathBuf> {
    let project = fetched("node", "tests/clients/package-lock.json", |lock, directory| {
        fs::create_dir(directory)?;
        for name in ["package.json", "package-lock.json"] {
            fs::copy(lock.with_file_name(name), directory.join(name))?;
        }
        run(Command::new("npm")
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(directory)
            .stdout(stderr()))
    })?;
    Ok(project.join("node_modules"))
}

/// `target/<name>`, which `fetch` fills unless it has done so from the same recipe.
fn fetched(
    name: &str,
    recipe: &str,
    fetch: impl FnOnce(&Path, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let (recipe, target) = (root().join(recipe), root().join("target"));
    let wanted = fs::read(&recipe).with_context(|| format!("cannot read {}", recipe.display()))?;
    let directory = target.join(name);
    fs::create_dir_all(&directory)?;
    let lock = File::create(directory.with_extension("lock"))?;
    lock.lock()?;
    let stamp = directory.join("fetched-from");
    if fs::read(&stamp).ok().as_ref() != Some(&wanted) {
        eprintln!("Fetching what {} lists", recipe.display());
        fs::remove_dir_all(&directory)?;
        fetch(&recipe, &directory)?;
        fs::write(stamp, wanted)?;
    }
    Ok(directory)
}
