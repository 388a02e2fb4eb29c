//! Why a statement was refused, and where.

use std::fmt;
use std::ops::Range;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A range of bytes in the text of a script. Both ends are on character boundaries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    /// The smallest span that covers both.
    pub fn to(self, other: Self) -> Self {
        Self::new(self.start.min(other.start), self.end.max(other.end))
    }

    pub fn range(self) -> Range<usize> {
        self.start..self.end
    }
}

/// The kind of an [`Error`], for clients that act on it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Code {
    Syntax,
    /// Past a stated limit of size or nesting.
    LimitExceeded,
    Unsupported,
    UndefinedColumn,
    UndefinedFunction,
    /// No such stream, table or view.
    UndefinedRelation,
    /// No such type, query, index, topic or variable.
    UndefinedObject,
    AmbiguousColumn,
    DuplicateColumn,
    AlreadyExists,
    /// Something else depends on the object.
    InUse,
    TypeMismatch,
    /// A column or aggregate is where the grouping does not allow it.
    Grouping,
    /// A `WITH` property or a setting is unknown, missing or has a bad value.
    InvalidProperty,
    InvalidValue,
    /// The statement is well formed, but breaks a rule of the language.
    InvalidStatement,
}

/// A short fact, with the place that it is about and a remedy where these are known.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    pub code: Code,
    pub message: String,
    pub span: Option<Span>,
    pub hint: Option<String>,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), span: None, hint: None }
    }

    #[must_use]
    pub fn at(self, span: Span) -> Self {
        Self { span: Some(span), ..self }
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Hints at the candidate that `name` is most likely a misspelling of, if there is one.
    #[must_use]
    pub fn did_you_mean<S: AsRef<str>>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = S>,
    ) -> Self {
        match nearest(name, candidates) {
            Some(found) => self.hint(format!("Did you mean \"{}\"?", found.as_ref())),
            None => self,
        }
    }
}

pub(crate) const FILE_IN_FROM: &str =
    "To query a file, first name it: CREATE STREAM name WITH (FILE='…');";

/// For a hint: the first few names, with commas between them.
pub(crate) fn listed<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> String {
    const MOST: usize = 16;
    let mut names = names.into_iter();
    let mut shown: Vec<_> =
        names.by_ref().take(MOST).map(|name| format!("{:.60}", name.as_ref())).collect();
    shown.extend(names.next().map(|_| "…".to_owned()));
    shown.join(", ")
}

/// The candidate with the fewest edits from `name`, ignoring case: at most one in three letters.
pub fn nearest<S: AsRef<str>>(name: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    // The distance takes quadratic time, and nobody types a longer name.
    const LONGEST: usize = 128;
    if name.len() > LONGEST {
        return None;
    }
    let name = name.to_uppercase();
    let allowed = name.chars().count().max(3) / 3;
    candidates
        .into_iter()
        .filter(|candidate| candidate.as_ref().len() <= LONGEST)
        .map(|candidate| {
            (strsim::osa_distance(&name, &candidate.as_ref().to_uppercase()), candidate)
        })
        .filter(|(edits, _)| *edits <= allowed)
        .min_by_key(|(edits, _)| *edits)
        .map(|(_, candidate)| candidate)
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
