//! Why a statement did not take effect.

use freshet_connectors::log;
use freshet_formats::registry::RegistryError;
use freshet_sql::{PlanError, Span};

use crate::runtime::Failure;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The statement is at fault. The span counts bytes of the script that it was parsed from.
    #[error(transparent)]
    Refused(#[from] freshet_sql::Error),
    /// What an `ASSERT` waited for did not come about.
    #[error("{0}")]
    Assertion(String),
    /// Something outside the statement is at fault, such as Kafka or a disk.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// Points a refusal that has no place yet at `span`.
    pub(crate) fn or_at(self, span: Span) -> Self {
        match self {
            Self::Refused(error) if error.span.is_none() => Self::Refused(error.at(span)),
            other => other,
        }
    }
}

impl From<PlanError> for Error {
    fn from(error: PlanError) -> Self {
        match error {
            PlanError::Refused(error) => Self::Refused(error),
            PlanError::Unavailable(why) => Self::Failed(why),
        }
    }
}

impl From<log::Error> for Error {
    fn from(error: log::Error) -> Self {
        Self::Failed(error.message)
    }
}

impl From<RegistryError> for Error {
    fn from(error: RegistryError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<Failure> for Error {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure.0)
    }
}
