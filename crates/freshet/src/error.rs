//! The library's one error.

use std::fmt::Display;

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in words for the programmer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(Box<str>);

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string().into())
    }

    pub(crate) fn engine(error: impl Into<freshet_engine::Error>) -> Self {
        match error.into() {
            freshet_engine::Error::Refused(freshet_sql::Error {
                message,
                hint: Some(hint),
                ..
            }) => Self::new(format_args!("{message}. {hint}")),
            other => Self::new(other),
        }
    }
}

impl serde::ser::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}

impl serde::de::Error for Error {
    fn custom<T: Display>(message: T) -> Self {
        Self::new(message)
    }
}
