//! The text files that a command is given.

use std::io::{self, Read};
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Snippet};
use freshet_engine::Error;
use freshet_sql::ast::{Literal, Statement};
use freshet_sql::{Code, Span, StatementText, shown_value};

use crate::failure::{Exit, Failure, Result};
use crate::terminal;

const STDIN: &str = "-";

/// Reads UTF-8, or what a byte-order mark announces. Line ends become `\n`.
pub fn read_text(path: &Path) -> Result<String> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Failure::failed(format_args!("cannot read {}: {why}", path.display()))
    };
    let mut bytes = Vec::new();
    if path == STDIN {
        io::stdin().read_to_end(&mut bytes)
    } else {
        std::fs::File::open(path).and_then(|mut file| file.read_to_end(&mut bytes))
    }
    .map_err(|error| unreadable(&error))?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        (_, encoding, true) => {
            Err(unreadable(&format_args!("it is not {} text. Save it as UTF-8", encoding.name())))
        }
    }
}

pub struct Script {
    path: PathBuf,
    text: String,
    /// How many `RUN SCRIPT`s led to it.
    depth: usize,
}

impl Script {
    pub fn read(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default();
        if ["csv", "tsv", "json", "jsonl", "ndjson"].iter().any(|data| extension == *data) {
            return Err(Failure::usage(format_args!(
                "{0} is data, not SQL. To query it, start a script with CREATE STREAM name WITH (FILE='{0}');",
                path.display()
            )));
        }
        Ok(Self { path: path.into(), text: read_text(path)?, depth: 0 })
    }

    /// Tells it from other scripts.
    pub fn fingerprint(&self) -> String {
        format!("the one with checksum {:08x}", crc32fast::hash(self.text.as_bytes()))
    }

    /// What was typed at a prompt.
    pub fn typed(text: String) -> Self {
        Self { path: STDIN.into(), text, depth: 0 }
    }

    /// Reads the script that one of this one's statements runs.
    pub fn include(&self, statement: StatementText<'_>, path: &Path) -> Result<Self> {
        const MAX_DEPTH: usize = 32;
        if self.depth == MAX_DEPTH {
            let message = format!("scripts may run one another at most {MAX_DEPTH} deep");
            let error = freshet_sql::Error::new(Code::LimitExceeded, message);
            return Err(self.blame(statement, error.hint("Does this script run itself?").into()));
        }
        Ok(Self { depth: self.depth + 1, ..Self::read(path)? })
    }

    /// Refuses a source that would read the standard input which this script has used up.
    pub fn check_input(&self, statement: &Statement) -> Result<(), Error> {
        if let Statement::CreateSource(create) = statement
            && self.path == Path::new(STDIN)
            && let Some(file) = create.properties.iter().find(|one| one.name.name == "FILE")
            && file.value.value == Literal::String(STDIN.into())
        {
            let message = "standard input cannot hold both the script and its data";
            let error = freshet_sql::Error::new(Code::InvalidProperty, message);
            return Err(error.at(file.value.span).hint("Put the script in a file.").into());
        }
        Ok(())
    }

    /// What the paths in the script are relative to.
    pub fn directory(&self) -> Result<PathBuf> {
        let mut path = std::path::absolute(&self.path).map_err(Failure::failed)?;
        path.pop();
        Ok(path)
    }

    pub fn statements(&self) -> Vec<StatementText<'_>> {
        freshet_sql::split(&self.text).collect()
    }

    /// Shows `statement` with the place of its error underlined.
    pub fn blame(&self, statement: StatementText<'_>, error: Error) -> Failure {
        /// A longer statement is cut down to the lines at fault.
        const MOST_LINES: usize = 20;
        let (exit, message, span, hint) = match error {
            Error::Refused(error) => (Exit::Refused, error.message, error.span, error.hint),
            other => (Exit::Failed, other.to_string(), None, None),
        };
        let Span { start, end } = statement.span;
        let first_line = statement.text.lines().next().unwrap_or_default();
        let place = span
            .map(Span::range)
            .filter(|place| start <= place.start && self.text[..end].get(place.clone()).is_some())
            .unwrap_or(start..start + first_line.len());
        let name = if self.path == Path::new(STDIN) {
            "<stdin>".into()
        } else {
            self.path.to_string_lossy()
        };
        let mut snippet = Snippet::source(without_secrets(&self.text))
            .path(name)
            .annotation(AnnotationKind::Primary.span(place));
        if statement.text.lines().count() <= MOST_LINES {
            snippet = snippet.annotation(AnnotationKind::Visible.span(start..end));
        }
        Failure::Error { exit, report: terminal::error(&message, Some(snippet), hint.as_deref()) }
    }
}

/// Stars out the value of each `name = 'value'` that may be a secret, and moves no byte. It takes
/// no more than that of the grammar, since the statement may be one that does not parse.
fn without_secrets(mut text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    while let Some((before, after)) = text.split_once('=') {
        let name = before.split(|next: char| next.is_whitespace() || "'\"(,".contains(next));
        let name = name.rev().find(|word| !word.is_empty()).unwrap_or_default();
        let quoted = after.trim_start().strip_prefix('\'');
        let rest = quoted.unwrap_or(after);
        shown.push_str(&text[..text.len() - rest.len()]);
        let (value, rest) = rest.split_at(quoted.map_or(0, string_length));
        if shown_value(name, value) == value {
            shown.push_str(value);
        } else {
            shown.extend(value.bytes().map(|byte| if byte == b'\n' { '\n' } else { '*' }));
        }
        text = rest;
    }
    shown + text
}

/// How much of `text` comes before a quote that is not doubled.
fn string_length(text: &str) -> usize {
    let mut quotes = text.match_indices('\'').map(|(index, _)| index).peekable();
    while let Some(index) = quotes.next() {
        if quotes.next_if_eq(&(index + 1)).is_none() {
            return index;
        }
    }
    text.len()
}
