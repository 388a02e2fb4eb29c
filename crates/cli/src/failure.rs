//! Why a command ends early, and the status that it exits with.

use std::fmt::Display;
use std::io;

use crate::terminal;

pub type Result<T, E = Failure> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    Refused = 3,
    SetAside = 4,
}

#[derive(Debug)]
pub enum Failure {
    /// `report` is ready to be printed.
    Error { exit: Exit, report: String },
    /// Whoever read standard output has had enough.
    ClosedPipe,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self::Error { exit, report: terminal::error(&message.to_string(), None, None) }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    /// Tells the user.
    pub fn report(self) -> Exit {
        match self {
            Self::Error { exit, report } => {
                terminal::say(&report);
                exit
            }
            Self::ClosedPipe => Exit::Done,
        }
    }
}

/// Only for writes to standard output: any other I/O error names its file.
impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ClosedPipe,
            _ => Self::failed(format_args!("cannot write the results: {error}")),
        }
    }
}

impl From<freshet_engine::Error> for Failure {
    fn from(error: freshet_engine::Error) -> Self {
        match error {
            freshet_engine::Error::Refused(error) => Self::Error {
                exit: Exit::Refused,
                report: terminal::error(&error.message, None, error.hint.as_deref()),
            },
            other => Self::failed(other),
        }
    }
}

impl From<freshet_engine::runtime::Failure> for Failure {
    fn from(failure: freshet_engine::runtime::Failure) -> Self {
        Self::failed(failure)
    }
}

impl From<freshet_connectors::log::Error> for Failure {
    fn from(error: freshet_connectors::log::Error) -> Self {
        Self::failed(error)
    }
}
