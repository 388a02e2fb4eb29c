//! Errors and notices, with their SQLSTATE codes.

use std::io;

use freshet_engine::runtime::Failure;
use freshet_sql::Code;
use pgwire::error::PgWireError;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};

use super::dialect;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

pub mod state {
    pub const SUCCESS: &str = "00000";
    pub const WARNING: &str = "01000";
    pub const CONNECTION_FAILURE: &str = "08006";
    pub const PROTOCOL_VIOLATION: &str = "08P01";
    pub const UNSUPPORTED: &str = "0A000";
    pub const BAD_ENCODING: &str = "22021";
    pub const BAD_SETTING: &str = "22023";
    pub const BAD_VALUE: &str = "22P02";
    pub const BAD_COPY_DATA: &str = "22P04";
    pub const READ_ONLY_TRANSACTION: &str = "25006";
    pub const FAILED_TRANSACTION: &str = "25P02";
    pub const UNDEFINED_STATEMENT: &str = "26000";
    pub const NOT_AUTHORIZED: &str = "28000";
    pub const BAD_PASSWORD: &str = "28P01";
    pub const UNDEFINED_CURSOR: &str = "34000";
    pub const NOT_PERMITTED: &str = "42501";
    pub const SYNTAX: &str = "42601";
    pub const UNDEFINED_OBJECT: &str = "42704";
    pub const DUPLICATE_CURSOR: &str = "42P03";
    pub const DUPLICATE_STATEMENT: &str = "42P05";
    pub const LIMIT_EXCEEDED: &str = "54000";
    pub const CANCELLED: &str = "57014";
    pub const STOPPING: &str = "57P01";
    pub const SYSTEM: &str = "58000";
}

#[derive(Debug)]
pub struct Fault {
    pub code: &'static str,
    pub message: String,
    pub hint: Option<String>,
    /// How much of the statement comes before the fault: bytes until it is
    /// [placed](Self::placed_in), and characters after that.
    pub position: Option<usize>,
    /// The connection cannot go on.
    pub is_fatal: bool,
}

impl Fault {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), hint: None, position: None, is_fatal: false }
    }

    pub fn protocol(message: impl Into<String>) -> Self {
        Self::new(state::PROTOCOL_VIOLATION, message)
    }

    pub fn unsupported(what: &str) -> Self {
        Self::new(state::UNSUPPORTED, format!("{what} is not supported"))
    }

    pub fn stopping() -> Self {
        Self::new(state::STOPPING, "the server is stopping").fatal()
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn fatal(self) -> Self {
        Self { is_fatal: true, ..self }
    }

    /// Names the part of the input that is at fault.
    pub fn within(self, place: impl std::fmt::Display) -> Self {
        Self { message: format!("{place}: {}", self.message), position: None, ..self }
    }

    pub fn placed_in(self, text: &str) -> Self {
        let before = self.position.and_then(|bytes| text.get(..bytes));
        Self { position: before.map(|before| before.chars().count()), ..self }
    }

    pub fn response(&self) -> ErrorResponse {
        ErrorResponse::new(self.fields(if self.is_fatal { "FATAL" } else { "ERROR" }))
    }

    pub fn notice(&self) -> NoticeResponse {
        let severity = if self.code == state::SUCCESS { "NOTICE" } else { "WARNING" };
        NoticeResponse::new(self.fields(severity))
    }

    fn fields(&self, severity: &str) -> Vec<(u8, String)> {
        let position = self.position.map(|before| (before + 1).to_string());
        [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(self.code)),
            (b'M', Some(&self.message)),
            (b'H', self.hint.as_deref()),
            (b'P', position.as_deref()),
        ]
        .into_iter()
        .filter_map(|(tag, text)| Some((tag, terminable(text?))))
        .collect()
    }
}

/// Text for a field that a zero byte ends, cut to a length that every client takes.
pub fn terminable(text: &str) -> String {
    const MOST_BYTES: usize = 4096;
    text[..text.floor_char_boundary(MOST_BYTES)].replace('\0', "\\0")
}

impl From<freshet_sql::Error> for Fault {
    fn from(error: freshet_sql::Error) -> Self {
        let code = match error.code {
            Code::Syntax => state::SYNTAX,
            Code::LimitExceeded => state::LIMIT_EXCEEDED,
            Code::Unsupported => state::UNSUPPORTED,
            Code::UndefinedColumn => "42703",
            Code::UndefinedFunction => "42883",
            Code::UndefinedRelation => "42P01",
            Code::UndefinedObject => state::UNDEFINED_OBJECT,
            Code::AmbiguousColumn => "42702",
            Code::DuplicateColumn => "42701",
            Code::AlreadyExists => "42P07",
            Code::InUse => "2BP01",
            Code::TypeMismatch => "42804",
            Code::Grouping => "42803",
            Code::InvalidProperty => state::BAD_SETTING,
            Code::InvalidValue => state::BAD_VALUE,
            Code::InvalidStatement => "42000",
        };
        let shown = |text: String| match error.code {
            Code::Syntax | Code::InvalidValue | Code::InvalidProperty => text,
            _ => dialect::with_shown_names(&text),
        };
        Self {
            hint: error.hint.map(shown),
            position: error.span.map(|span| span.start),
            ..Self::new(code, shown(error.message))
        }
    }
}

impl From<freshet_engine::Error> for Fault {
    fn from(error: freshet_engine::Error) -> Self {
        match error {
            freshet_engine::Error::Refused(error) => error.into(),
            other => Self::new(state::SYSTEM, other.to_string()),
        }
    }
}

impl From<crate::Error> for Fault {
    fn from(error: crate::Error) -> Self {
        use crate::Error::*;
        let code = match error {
            Engine(error) => return error.into(),
            Stopping => return Self::stopping(),
            ReadOnly => state::NOT_PERMITTED,
            TooManyPushQueries(_) => state::LIMIT_EXCEEDED,
            TimedOut(_) | Slow => state::CANCELLED,
        };
        Self::new(code, error.to_string())
    }
}

impl From<Failure> for Fault {
    fn from(failure: Failure) -> Self {
        Self::new(state::SYSTEM, failure.0)
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(state::CONNECTION_FAILURE, error.to_string()).fatal()
    }
}

impl From<PgWireError> for Fault {
    fn from(error: PgWireError) -> Self {
        Self::protocol(error.to_string()).fatal()
    }
}
