//! The release archive, which is tried as a user would before it is handed out.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use xtask::{root, run};

use crate::cargo;

const COMPLETIONS: [(&str, &str); 3] =
    [("bash", "freshet.bash"), ("zsh", "_freshet"), ("fish", "freshet.fish")];

/// Packs `binary`, which must run on this machine, and tells where the archive is.
pub fn archive(binary: &Path) -> Result<PathBuf> {
    use std::env::consts::{ARCH, OS};
    let name = format!("freshet-{}-{ARCH}-{OS}", env!("CARGO_PKG_VERSION"));
    let (staged, unpacked) = (tempfile::tempdir()?, tempfile::tempdir()?);
    gather(binary, &staged.path().join(&name))?;

    let directory = root().join("target/dist");
    fs::create_dir_all(&directory)?;
    let packed = tempfile::NamedTempFile::new_in(&directory)?;
    run(Command::new("tar").arg("-czf").arg(packed.path()).arg(&name).current_dir(&staged))?;
    run(Command::new("tar").arg("-xzf").arg(packed.path()).current_dir(&unpacked))?;
    try_out(&unpacked.path().join(&name))?;

    let archive = directory.join(format!("{name}.tar.gz"));
    fs::set_permissions(&packed, fs::metadata(root().join("README.md"))?.permissions())?;
    packed.persist(&archive)?;
    Ok(archive)
}

fn gather(binary: &Path, directory: &Path) -> Result<()> {
    fs::create_dir_all(directory.join("completions"))?;
    let freshet = directory.join("freshet");
    fs::copy(binary, &freshet).with_context(|| format!("cannot copy {}", binary.display()))?;
    let manual = ["README.md", "CHANGELOG.md", "docs"];
    run(Command::new("cp").arg("-R").args(manual).arg(directory).current_dir(root()))?;
    for (shell, name) in COMPLETIONS {
        let script = output(Command::new(&freshet).args(["completions", shell]))?;
        fs::write(directory.join("completions").join(name), script)?;
    }
    Ok(fs::write(directory.join("THIRD-PARTY.txt"), third_party()?)?)
}

/// The crates in the binary with the names of their licences, then the console's libraries.
fn third_party() -> Result<String> {
    let tree = output(cargo().args([
        "tree",
        "--locked",
        "--package=freshet-cli",
        "--edges=normal,no-proc-macro",
        "--prefix=none",
        "--format={p}: {l}",
    ]))?;
    let crates = tree.lines().filter(|line| !line.starts_with("freshet"));
    let crates: BTreeSet<_> = crates.map(|line| line.trim_end_matches(" (*)")).collect();
    let console = fs::read_to_string(root().join("crates/server/console/dist/licences.txt"))?;
    Ok(format!("{}\n\n{console}", Vec::from_iter(crates).join("\n")))
}

/// Runs the README's example and the demo.
fn try_out(directory: &Path) -> Result<()> {
    let freshet = |arguments: &[&str]| {
        let mut command = Command::new(directory.join("freshet"));
        command.args(arguments).current_dir(directory);
        command
    };
    let table = output(&mut freshet(&["run", "docs/examples/orders.sql"]))?;
    let readme = fs::read_to_string(directory.join("README.md"))?;
    let shown = format!("```text\n{}\n```", table.trim_end());
    ensure!(readme.contains(&shown), "the example printed what the README does not show:\n{table}");

    let any_port = "127.0.0.1:0";
    let mut demo = freshet(&["demo", "--listen", any_port, "--pg-listen", any_port]);
    let mut demo = demo.stdout(Stdio::piped()).spawn()?;
    let page = console_page(demo.stdout.as_mut().expect("it is piped"));
    demo.kill().and_then(|()| demo.wait())?;
    ensure!(page?.contains("<title>Freshet"), "the demo does not serve the console");
    Ok(())
}

fn console_page(announcement: impl Read) -> Result<String> {
    let mut lines = BufReader::new(announcement).lines().map_while(Result::ok);
    let address =
        lines.find_map(|line| Some(line.split_once("http://")?.1.split('/').next()?.to_owned()));
    let address = address.context("the demo named no address")?;
    let (mut stream, mut page) = (TcpStream::connect(&address)?, String::new());
    write!(stream, "GET / HTTP/1.0\r\nHost: {address}\r\nAccept: text/html\r\n\r\n")?;
    stream.read_to_string(&mut page)?;
    Ok(page)
}

fn output(command: &mut Command) -> Result<String> {
    let output = command.output().with_context(|| format!("cannot run {command:?}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{command:?} failed ({}):\n{said}", output.status);
    Ok(String::from_utf8(output.stdout)?)
}
