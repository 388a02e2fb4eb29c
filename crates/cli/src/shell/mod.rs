//! `freshet shell`: statements as they are typed, on a server or on an engine of its own.

mod editor;
mod entities;
mod live;
mod local;
mod remote;
mod screen;

use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};

use clap::Args;
use editor::Editor;
use freshet_sql::StatementText;
use local::Local;
use remote::Remote;
use screen::Screen;

use crate::args::EngineArgs;
use crate::failure::{Exit, Failure, Result};
use crate::script::Script;
use crate::terminal;

const EXAMPLES: &str = "\
Examples:
  freshet shell                                   On an engine of its own
  freshet shell --kafka localhost:9092            The same, with the topics in Kafka
  freshet shell localhost:8088                    On a server
  freshet shell https://db:8088 --user ada        The password is asked for, or FRESHET_PASSWORD";

const HELP: &str = "\
End a statement with a semicolon. Some to start with:
  SHOW STREAMS;   SHOW TABLES;   SHOW FUNCTIONS;   DESCRIBE name;   RUN SCRIPT 'file.sql';
  SELECT * FROM name;            SELECT * FROM name EMIT CHANGES;
Tab completes, Ctrl-R searches the history, Ctrl-C cancels, and Ctrl-D or `exit` leaves.";

#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct ShellArgs {
    /// The server's HTTP address [default: run an engine in the shell]
    #[arg(conflicts_with_all = ["workers", "kafka", "data_dir", "service_id", "peers", "set", "config"])]
    url: Option<String>,
    /// The user to log in as
    #[arg(long, value_name = "NAME", requires = "url")]
    user: Option<String>,
    /// Trust the certificates in this PEM file, instead of the public authorities
    #[arg(long, value_name = "FILE", requires = "url")]
    ca_cert: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineArgs,
}

/// What runs statements.
trait Backend {
    /// Shows what a statement gives. For `RUN SCRIPT` it gives the path instead.
    fn execute(
        &mut self,
        text: StatementText,
        screen: &mut Screen,
    ) -> Result<Option<PathBuf>, Error>;

    /// Makes paths relative to a directory, and gives the one that they were relative to.
    fn set_directory(&mut self, directory: PathBuf) -> PathBuf;

    /// The names of relations, columns and queries.
    fn names(&mut self) -> Vec<String>;

    fn close(&mut self) -> Result<()> {
        Ok(())
    }
}

enum Error {
    /// It is shown beside the statement.
    Statement(freshet_engine::Error),
    Other(Failure),
}

impl<E: Into<freshet_engine::Error>> From<E> for Error {
    fn from(error: E) -> Self {
        Self::Statement(error.into())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Other(failure)
    }
}

pub fn shell(ShellArgs { url, user, ca_cert, engine }: ShellArgs) -> Result<Exit> {
    let is_interactive = io::stdin().is_terminal();
    let mut backend: Box<dyn Backend> = match url {
        Some(url) => Box::new(Remote::connect(&url, user.as_deref(), ca_cert.as_deref())?),
        None => Box::new(Local::open(engine.config()?, is_interactive)?),
    };
    let result = if is_interactive {
        converse(&mut *backend)
    } else {
        run(&Script::read(Path::new("-"))?, &mut *backend, &mut Screen::new()?)
    };
    result.and(backend.close()).map(|()| Exit::Done)
}

fn converse(backend: &mut dyn Backend) -> Result<()> {
    let (mut editor, mut screen) = (Editor::new()?, Screen::new()?);
    terminal::say(concat!("Freshet ", env!("CARGO_PKG_VERSION"), ". Type `help` for help."));
    while let Some(text) = editor.read(backend.names())? {
        screen.prepare(editor.height());
        match editor::bare_command(&text).as_deref() {
            Some("help") => terminal::say(HELP),
            Some(_) => break,
            None => match run(&Script::typed(text), backend, &mut screen) {
                Err(failure @ Failure::Error { .. }) => drop(failure.report()),
                other => other?,
            },
        }
    }
    Ok(())
}

/// Stops at the first statement that fails or is cancelled.
fn run(script: &Script, backend: &mut dyn Backend, screen: &mut Screen) -> Result<()> {
    let outer = backend.set_directory(script.directory()?);
    let result = script.statements().into_iter().try_for_each(|text| {
        if screen.is_cancelled() {
            return Ok(());
        }
        let executed = backend.execute(text, screen);
        let shown = screen.end(executed.is_ok());
        match executed {
            Ok(Some(path)) => run(&script.include(text, &path)?, backend, screen),
            Ok(None) => shown,
            Err(Error::Statement(error)) => Err(script.blame(text, error)),
            Err(Error::Other(failure)) => Err(failure),
        }
    });
    backend.set_directory(outer);
    result
}
