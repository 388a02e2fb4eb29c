//! The two ways in which an expression fails: when it is built, and on a row.

use std::fmt;

use freshet_data::Datum;

/// Why an expression was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct TypeError {
    pub message: String,
    pub hint: Option<String>,
}

impl TypeError {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), hint: None }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Hints at the one of `known` that `name` is likely a misspelling of.
    pub(crate) fn suggest<'a>(self, name: &str, known: impl Iterator<Item = &'a str>) -> Self {
        let name = name.to_uppercase();
        let scored = known.map(|known| (strsim::jaro(&name, &known.to_uppercase()), known));
        match scored.filter(|(score, _)| *score > 0.8).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((_, nearest)) => self.hint(format!("Did you mean {nearest}?")),
            None => self,
        }
    }
}

impl From<EvalError> for TypeError {
    fn from(error: EvalError) -> Self {
        Self::new(error.to_string())
    }
}

/// Why an expression has no value on a row. It is one pointer wide, to keep results small.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct EvalError(Box<Box<str>>);

impl EvalError {
    #[cold]
    pub fn new(message: impl fmt::Display) -> Self {
        Self(Box::new(message.to_string().into()))
    }
}

/// What evaluation gives.
pub type Outcome<'a> = Result<Datum<'a>, EvalError>;
