//! The line editor: when a statement is whole, its colours, its completions and its history.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;

use freshet_expr::Function;
use freshet_sql::{Lexer, TokenKind, shown_value};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::highlight::{CmdKind, Highlighter};
use rustyline::hint::Hinter;
use rustyline::history::FileHistory;
use rustyline::validate::{ValidationContext, ValidationResult, Validator};
use rustyline::{ColorMode, CompletionType, Config, Context, Helper};

use crate::failure::{Failure, Result};

const PROMPT: &str = "freshet> ";
const REMEMBERED: usize = 1000;
const KEYWORDS: &str = "ADVANCE ALL ALTER AND ARRAY AS ASC ASSERT BEGINNING BETWEEN BIGINT BOOLEAN \
    BY BYTES CASE CAST CHANGES CREATE CROSS DATE DAYS DECIMAL DEFINE DELETE DESC DESCRIBE DISTINCT \
    DOUBLE DROP ELSE EMIT END EXCEPT EXISTS EXPLAIN EXTENDED FALSE FILE FINAL FORMAT FROM FULL \
    FUNCTION FUNCTIONS GRACE GROUP HAVING HOPPING HOURS IF IN INDEX INNER INSERT INT INTEGER \
    INTERSECT INTERVAL INTO IS JOIN KAFKA_TOPIC KEY KEY_FORMAT LEFT LIKE LIMIT MAP MATERIALIZED \
    MINUTES NOT NULL OFFSET ON OR ORDER OUTER OVER PARTITION PARTITIONS PAUSE PERIOD PRIMARY PRINT \
    PROPERTIES QUERIES REPLACE RESUME RETENTION RIGHT ROWTIME RUN SCRIPT SECONDS SELECT SESSION SET \
    SHOW SIZE SOURCE STREAM STREAMS STRING STRUCT TABLE TABLES TERMINATE THEN TIME TIMESTAMP TOPIC \
    TOPICS TRUE TUMBLING TYPE TYPES UNDEFINE UNION UNSET UPDATE USING VALUES VALUE_FORMAT VARIABLES \
    VIEW VIEWS WHEN WHERE WINDOW WINDOWEND WINDOWSTART WITH WITHIN";

pub struct Editor {
    inner: rustyline::Editor<Sql, FileHistory>,
    history: Option<PathBuf>,
}

struct Sql {
    keywords: BTreeSet<&'static str>,
    names: Vec<String>,
}

impl Editor {
    pub fn new() -> Result<Self> {
        let is_plain = env::var_os("NO_COLOR").is_some_and(|set| !set.is_empty());
        let config = Config::builder()
            .completion_type(CompletionType::List)
            .color_mode(if is_plain { ColorMode::Disabled } else { ColorMode::Enabled })
            .max_history_size(REMEMBERED);
        let mut inner =
            rustyline::Editor::with_config(config.map_err(unusable)?.build()).map_err(unusable)?;
        inner.set_helper(Some(Sql { keywords: KEYWORDS.split(' ').collect(), names: Vec::new() }));
        let history = env::home_dir().map(|home| home.join(".freshet_history"));
        // The shell works as well without a history.
        history.iter().for_each(|path| drop(inner.load_history(path)));
        Ok(Self { inner, history })
    }

    pub fn height(&mut self) -> Option<usize> {
        self.inner.dimensions().map(|(_, height)| height.into())
    }

    /// The next input, or `None` after Ctrl-D. `names` are offered as completions.
    pub fn read(&mut self, names: Vec<String>) -> Result<Option<String>> {
        if let Some(sql) = self.inner.helper_mut() {
            sql.names = names;
        }
        let text = loop {
            match self.inner.readline(PROMPT) {
                Ok(text) if !text.trim().is_empty() => break text,
                Ok(_) | Err(ReadlineError::Interrupted) => {}
                Err(ReadlineError::Eof) => return Ok(None),
                Err(error) => return Err(unusable(error)),
            }
        };
        if !may_hold_secret(&text) && self.inner.add_history_entry(&text).map_err(unusable)? {
            self.history.iter().for_each(|path| drop(self.inner.append_history(path)));
        }
        Ok(Some(text))
    }
}

fn unusable(error: ReadlineError) -> Failure {
    Failure::failed(format_args!("cannot use the terminal: {error}"))
}

/// The shell's own words, which need no semicolon.
pub fn bare_command(text: &str) -> Option<String> {
    let word = text.trim().trim_end_matches(';').to_lowercase();
    ["help", "exit", "quit", "\\q"].contains(&&*word).then_some(word)
}

/// A variable's name need not tell what it holds, so no definition is kept.
fn may_hold_secret(text: &str) -> bool {
    shown_value(text, text) != text
        || Lexer::new(text).any(|(_, span)| text[span.range()].eq_ignore_ascii_case("DEFINE"))
}

fn is_whole(text: &str) -> bool {
    Lexer::new(text).last().is_none_or(|(_, span)| &text[span.range()] == ";")
        || bare_command(text).is_some()
}

impl Sql {
    /// In the case that the user is typing in. A name that needs quotes gets them.
    fn completions(&self, typed: &str) -> BTreeSet<String> {
        let (prefix, is_lower) = (typed.to_uppercase(), typed.contains(char::is_lowercase));
        let functions = Function::all().map(|function| function.name);
        let words = self.keywords.iter().copied().chain(functions).filter(|_| !typed.is_empty());
        let words = words.chain(self.names.iter().map(String::as_str));
        let spelled = |word: &str| {
            let is_plain = |c: char| c.is_alphanumeric() && !c.is_lowercase() || c == '_';
            match (word.chars().all(is_plain), is_lower) {
                (true, true) => word.to_lowercase(),
                (true, false) => word.to_owned(),
                (false, _) => format!("`{}`", word.replace('`', "``")),
            }
        };
        let words = words.filter(|word| !word.contains(char::is_control));
        words.filter(|word| word.to_uppercase().starts_with(&prefix)).map(spelled).collect()
    }
}

impl Helper for Sql {}

impl Hinter for Sql {
    type Hint = String;
}

impl Validator for Sql {
    fn validate(&self, context: &mut ValidationContext) -> rustyline::Result<ValidationResult> {
        Ok(match is_whole(context.input()) {
            true => ValidationResult::Valid(None),
            false => ValidationResult::Incomplete,
        })
    }
}

impl Completer for Sql {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        at: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let start = line[..at].trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
        Ok((start, self.completions(&line[start..at]).into_iter().collect()))
    }
}

impl Highlighter for Sql {
    fn highlight<'l>(&self, line: &'l str, _: usize) -> Cow<'l, str> {
        let (mut out, mut copied) = (String::new(), 0);
        for (kind, span) in Lexer::new(line) {
            let token = &line[span.range()];
            let style = match kind {
                TokenKind::Word if self.keywords.contains(&*token.to_uppercase()) => "1;34",
                TokenKind::String | TokenKind::Unclosed => "32",
                TokenKind::Number => "36",
                _ => continue,
            };
            out += &format!("{}\x1b[{style}m{token}\x1b[0m", &line[copied..span.start]);
            copied = span.end;
        }
        (out + &line[copied..]).into()
    }

    fn highlight_char(&self, _: &str, _: usize, kind: CmdKind) -> bool {
        kind != CmdKind::MoveCursor
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_semicolon_in_a_string_or_comment_ends_nothing() {
        let inputs =
            ["SELECT 1; -- done", "SELECT ';", "SELECT 1 -- ;", "SELECT 1; SELECT", "exit"];
        assert_eq!(inputs.map(is_whole), [true, false, false, false, true]);
    }

    #[test]
    fn completions_follow_the_typed_case_and_quote_what_needs_it() {
        let names = vec!["ORDERS".into(), "order id".into()];
        let sql = Sql { keywords: KEYWORDS.split(' ').collect(), names };
        assert_eq!(Vec::from_iter(sql.completions("orde")), ["`order id`", "order", "orders"]);
        assert_eq!(Vec::from_iter(sql.completions("ORDERS")), ["ORDERS"]);
    }
}
