//! Errors, as ksqlDB's clients expect them.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use freshet_sql::{StatementText, shown_value};
use serde_json::{Value, json};

use crate::Error;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

// A code's first three digits are its HTTP status.
pub const BAD_REQUEST: u16 = 40000;
pub const BAD_STATEMENT: u16 = 40001;
pub const WRONG_ENDPOINT: u16 = 40002;
const TOO_MANY_PUSH_QUERIES: u16 = 40003;
pub const INTERNAL: u16 = 40005;
pub const UNAUTHENTICATED: u16 = 40100;
pub const FORBIDDEN: u16 = 40300;
pub const NOT_FOUND: u16 = 40400;
pub const NOT_ACCEPTABLE: u16 = 40600;
pub const TOO_SLOW: u16 = 40800;
pub const TOO_LARGE: u16 = 41300;
const ASSERTION_FAILED: u16 = 41700;
pub const SERVER: u16 = 50000;
pub const COMMAND_WAIT: u16 = 50301;
const STOPPING: u16 = 50303;

#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
    statement: Option<String>,
    /// What the statements before it gave.
    pub entities: Vec<Value>,
}

impl ApiError {
    pub fn new(code: u16, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), statement: None, entities: Vec::new() }
    }

    pub fn bad_request(why: impl Into<Self>) -> Self {
        Self { code: BAD_REQUEST, ..why.into() }
    }

    /// The failure of one of the statements of `script`.
    pub fn of_statement(error: impl Into<Error>, text: StatementText<'_>, script: &str) -> Self {
        let error = error.into();
        let span = match &error {
            Error::Engine(freshet_engine::Error::Refused(refusal)) => refusal.span,
            _ => None,
        };
        let mut error = Self::from(error).about(text);
        if let Some(before) = span.and_then(|span| script.get(..span.start)) {
            let line = before.matches('\n').count() + 1;
            let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
            error.message = format!("line {line}:{column}: {}", error.message);
        }
        error
    }

    pub fn about(self, statement: StatementText<'_>) -> Self {
        let text = statement.text;
        // A statement that fails may not parse, so any that could hold a setting is judged whole.
        let may_set = |word: &str| {
            let word = word.split('\'').next().unwrap_or(word);
            ["SET", "DEFINE", "SYSTEM", "CONNECTOR"].iter().any(|w| w.eq_ignore_ascii_case(word))
        };
        let sets = text.split_whitespace().take(3).any(may_set);
        Self { statement: Some(if sets { shown_value(text, text) } else { text }.into()), ..self }
    }

    pub fn body(&self) -> Value {
        let Self { code, message, entities, .. } = self;
        match &self.statement {
            None => json!({"@type": "generic_error", "error_code": code, "message": message}),
            Some(statement) => json!({
                "@type": "statement_error", "error_code": code, "message": message,
                "statementText": statement, "entities": entities,
            }),
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        use freshet_engine::Error::{Assertion, Failed, Refused};
        let code = match &error {
            Error::Engine(Refused(refusal)) => {
                let hint = refusal.hint.as_ref().map(|hint| format!(". {hint}"));
                return Self::new(BAD_STATEMENT, format!("{refusal}{}", hint.unwrap_or_default()));
            }
            Error::Engine(Assertion(_)) => ASSERTION_FAILED,
            Error::Engine(Failed(_)) | Error::TimedOut(_) | Error::Slow => SERVER,
            Error::ReadOnly => FORBIDDEN,
            Error::TooManyPushQueries(_) => TOO_MANY_PUSH_QUERIES,
            Error::Stopping => STOPPING,
        };
        Self::new(code, error.to_string())
    }
}

impl From<freshet_engine::Error> for ApiError {
    fn from(error: freshet_engine::Error) -> Self {
        Error::from(error).into()
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.code / 100).expect("a code begins with a status");
        (status, super::json(&self.body())).into_response()
    }
}
