//! Running the binary in a directory of its own.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Mutex;
use std::{env, fs, thread};

use tempfile::TempDir;

/// Statements that change nothing, and print a result that [`sections`] finds.
pub const SEPARATOR: &str = "DEFINE SECTION_END=''; SHOW VARIABLES; UNDEFINE SECTION_END;";

/// What was printed in a `--format` before, between and after the [`SEPARATOR`]s of a script.
pub fn sections(stdout: &str, format: &str) -> Vec<String> {
    let mut sections = vec![String::new()];
    for piece in stdout.split_inclusive(if format == "table" { "\n\n" } else { "\n" }) {
        let section = sections.last_mut().unwrap();
        if piece.contains("SECTION_END") {
            section.truncate(section.trim_end_matches("NAME,VALUE\n").len());
            sections.push(String::new());
        } else {
            section.push_str(piece);
        }
    }
    sections
}

/// The lines that are not blank, without trailing spaces.
pub fn lines(text: &str) -> Vec<&str> {
    text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect()
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).ancestors().nth(2).unwrap()
}

/// The files with an extension in a directory of the repository and below it, sorted.
pub fn files(directory: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root().join(directory)).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            found.extend(files(&path, extension));
        } else if path.extension().is_some_and(|own| own == extension) {
            found.push(path);
        }
    }
    found.sort();
    found
}

/// Checks the files whose paths contain `FRESHET_ONLY`, on all cores, and reports every failure.
pub fn check_each(mut paths: Vec<PathBuf>, check: impl Fn(&Path) -> Result<(), String> + Sync) {
    assert!(!paths.is_empty(), "there is nothing to check");
    let only = env::var("FRESHET_ONLY").unwrap_or_default();
    let name = |path: &Path| path.strip_prefix(root()).unwrap().display().to_string();
    paths.retain(|path| name(path).contains(&only));
    let (left, failures) = (Mutex::new(paths), Mutex::new(Vec::new()));
    let next = || left.lock().unwrap().pop();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(path) = next() {
                    if let Err(why) = check(&path) {
                        failures.lock().unwrap().push(format!("{}: {why}", name(&path)));
                    }
                }
            });
        }
    });
    let failures = failures.into_inner().unwrap();
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

/// The address of the tests' broker. Without one, it says that `what` is skipped.
pub fn kafka(what: &str) -> Option<String> {
    const MISSING: &str = "FRESHET_TEST_KAFKA names no broker; `cargo xtask test` starts one";
    let broker = env::var("FRESHET_TEST_KAFKA").ok();
    if broker.is_none() {
        assert!(env::var("CI").as_deref() != Ok("true"), "{MISSING}");
        // Unlike `eprintln!`, this is not captured.
        io::stderr().write_all(format!("SKIPPED {what}: {MISSING}\n").as_bytes()).unwrap();
    }
    broker
}

/// A name that no other test uses on the broker.
pub fn unique(prefix: &str) -> String {
    format!("{prefix}-{:x}", fastrand::u64(..))
}

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// `freshet`, with its output piped.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_freshet"));
        command.args(args).current_dir(self.0.path());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn freshet(&self, args: &[&str]) -> Ran {
        self.command(args).output().unwrap().into()
    }

    /// Runs `sql` as the file `script.sql`.
    pub fn run(&self, sql: &str, flags: &[&str]) -> Ran {
        self.write("script.sql", sql).freshet(&[&["run", "script.sql"], flags].concat())
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            status: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ran {
    #[track_caller]
    pub fn exits(&self, status: i32) -> &Self {
        assert_eq!(self.status, Some(status), "{}{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn prints(&self, stdout: &str) -> &Self {
        assert_eq!(self.stdout, stdout, "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn says(&self, part: &str) -> &Self {
        assert!(self.stderr.contains(part), "{part:?} is not in:\n{}", self.stderr);
        self
    }

    /// The error's message and hint, without the statement.
    pub fn refusal(&self) -> String {
        let from_error = self.stderr.lines().skip_while(|line| !line.starts_with("error: "));
        let lines = from_error.map(|line| line.trim_start_matches([' ', '=']));
        let told = lines.filter(|line| line.starts_with("error: ") || line.starts_with("hint: "));
        told.map(|line| format!("{line}\n")).collect()
    }
}
