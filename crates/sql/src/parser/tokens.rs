//! The tokens of one statement, with quotes removed and variables replaced.
//!
//! A variable is replaced within its token, so its value can never change a statement's shape.

use std::borrow::Cow;

use super::lexer::{Kind, Lexer};
use super::{MAX_STATEMENT_BYTES, StatementText, Variables};
use crate::{Code, Error, Result, Span};

pub(super) struct Token<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
    pub span: Span,
    /// For `(`, how many tokens ahead its `)` is; otherwise 0.
    pub extent: usize,
}

impl Token<'_> {
    /// Whether this is the given keyword or symbol.
    pub fn is(&self, text: &str) -> bool {
        matches!(self.kind, Kind::Word | Kind::Symbol) && self.text.eq_ignore_ascii_case(text)
    }

    pub fn is_any(&self, texts: &[&str]) -> bool {
        texts.iter().any(|text| self.is(text))
    }
}

/// The last token is always [`Kind::End`], with the span of the one before it.
pub(super) fn tokenize<'a>(
    statement: StatementText<'a>,
    variables: &Variables,
) -> Result<Vec<Token<'a>>> {
    let base = statement.span.start;
    let mut room = MAX_STATEMENT_BYTES
        .checked_sub(statement.text.len())
        .ok_or_else(|| too_long().at(Span::new(base, base)))?;
    let mut tokens: Vec<Token> = Vec::new();
    let mut open = Vec::new();
    for (kind, span) in Lexer::new(statement.text) {
        let raw = &statement.text[span.range()];
        let span = Span::new(base + span.start, base + span.end);
        let (kind, text) = match kind {
            Kind::Unclosed => return Err(unclosed(raw, span.start)),
            Kind::String if raw.starts_with('$') => Ok((kind, unquote(raw))),
            Kind::String | Kind::QuotedName => {
                variables.replace(unquote(raw), true, &mut room).map(|text| (kind, text))
            }
            Kind::Word if raw.contains('$') => variables
                .replace(raw.into(), false, &mut room)
                .and_then(|value| single_token(raw, value.trim())),
            _ => Ok((kind, raw.into())),
        }
        .map_err(|error| error.at(span))?;
        let token = Token { kind, text, span, extent: 0 };
        if token.is("(") {
            open.push(tokens.len());
        } else if token.is(")")
            && let Some(opener) = open.pop()
        {
            tokens[opener].extent = tokens.len() - opener;
        }
        tokens.push(token);
    }
    let span = tokens.last().map_or(statement.span, |last| last.span);
    tokens.push(Token { kind: Kind::End, text: "".into(), span, extent: 0 });
    Ok(tokens)
}

pub(super) fn too_long() -> Error {
    let message = format!("the statement is longer than {} MiB", MAX_STATEMENT_BYTES >> 20);
    Error::new(Code::LimitExceeded, message).hint("Split it, or load the data from a file.")
}

fn unquote(raw: &str) -> Cow<'_, str> {
    if raw.starts_with('$') {
        return raw[2..raw.len() - 2].into();
    }
    let (quote, inner) = (&raw[..1], &raw[1..raw.len() - 1]);
    if inner.contains(quote) { inner.replace(&quote.repeat(2), quote).into() } else { inner.into() }
}

/// Reads the value of an unquoted variable. Its error does not show the value, which may be secret.
fn single_token(reference: &str, value: &str) -> Result<(Kind, Cow<'static, str>)> {
    let unsigned = value.strip_prefix(['-', '+']).unwrap_or(value);
    let whole = Lexer::new(unsigned).next().filter(|(_, span)| span.range() == (0..unsigned.len()));
    match (whole.map(|(kind, _)| kind), unsigned == value) {
        (Some(Kind::Number), _) => {
            Ok((Kind::Number, value.trim_start_matches('+').to_owned().into()))
        }
        (Some(Kind::Word), true) if !value.contains('$') => {
            Ok((Kind::Word, value.to_owned().into()))
        }
        (Some(kind @ (Kind::String | Kind::QuotedName)), true) => {
            Ok((kind, unquote(value).into_owned().into()))
        }
        _ => {
            let message = format!("the value of {reference} is not one name or one literal");
            Err(Error::new(Code::InvalidValue, message)
                .hint(format!("To use it as a string, write '{reference}'.")))
        }
    }
}

fn unclosed(raw: &str, start: usize) -> Error {
    let (what, closer) = match &raw[..1] {
        "/" => ("comment", "*/"),
        "$" => ("string", "$$"),
        "'" => ("string", "'"),
        quote => ("quoted name", quote),
    };
    Error::new(Code::Syntax, format!("this {what} is never closed"))
        .at(Span::new(start, start + closer.len()))
        .hint(format!("End it with {closer}"))
}
