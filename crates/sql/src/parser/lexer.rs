//! Finds where each token starts and ends. Every input has tokens: faults are kinds of token.

use crate::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A keyword or an unquoted name, which may start with a digit and hold `${variables}`.
    Word,
    QuotedName,
    String,
    Number,
    /// `$1`
    Parameter,
    /// An operator, punctuation, or any other character.
    Symbol,
    /// A quote or comment that is never closed.
    Unclosed,
    /// What the parser sees after the last token.
    End,
}

const PAIRS: [&str; 9] = ["->", "=>", ":=", "::", "||", "<=", ">=", "<>", "!="];

/// The tokens of a text, without its white space and comments.
pub struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }
}

impl Iterator for Lexer<'_> {
    type Item = (Kind, Span);

    fn next(&mut self) -> Option<Self::Item> {
        let rest = skip_blanks(&self.text[self.at..]);
        let start = self.text.len() - rest.len();
        let (kind, len) = token(rest)?;
        self.at = start + len;
        Some((kind, Span::new(start, self.at)))
    }
}

/// Skips white space, byte order marks and closed comments.
fn skip_blanks(mut text: &str) -> &str {
    loop {
        text = text.trim_start_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
        if text.starts_with("--") {
            text = text.trim_start_matches(|c| c != '\n' && c != '\r');
        } else if let Some((_, rest)) = text.strip_prefix("/*").and_then(|s| s.split_once("*/")) {
            text = rest;
        } else {
            return text;
        }
    }
}

fn token(text: &str) -> Option<(Kind, usize)> {
    let first = text.chars().next()?;
    let unclosed = (Kind::Unclosed, text.len());
    Some(match first {
        '\'' => quoted(text, first).map_or(unclosed, |len| (Kind::String, len)),
        '"' | '`' => quoted(text, first).map_or(unclosed, |len| (Kind::QuotedName, len)),
        '/' if text.starts_with("/*") => unclosed,
        '$' if text.starts_with("$$") => {
            text[2..].find("$$").map_or(unclosed, |len| (Kind::String, len + 4))
        }
        '$' if digits(&text[1..]) > 0 => (Kind::Parameter, 1 + digits(&text[1..])),
        // The point of `t.1st` starts no number.
        '.' if word(&text[1..]) >= number(text) => (Kind::Symbol, 1),
        _ if number(text) >= word(text).max(1) => (Kind::Number, number(text)),
        _ if word(text) > 0 => (Kind::Word, word(text)),
        _ if PAIRS.iter().any(|pair| text.starts_with(pair)) => (Kind::Symbol, 2),
        _ => (Kind::Symbol, first.len_utf8()),
    })
}

/// The length up to the closing quote. A doubled quote closes nothing.
fn quoted(text: &str, quote: char) -> Option<usize> {
    let mut len = 0;
    while text[len..].starts_with(quote) {
        len += text[len + 1..].find(quote)? + 2;
    }
    Some(len)
}

fn digits(text: &str) -> usize {
    text.bytes().take_while(u8::is_ascii_digit).count()
}

fn number(text: &str) -> usize {
    let mut len = digits(text);
    if let Some(fraction) = text[len..].strip_prefix('.').map(digits)
        && len + fraction > 0
    {
        len += 1 + fraction;
    }
    if len > 0
        && let Some(exponent) = text[len..].strip_prefix(['e', 'E'])
    {
        let sign = usize::from(exponent.starts_with(['+', '-']));
        if let count @ 1.. = digits(&exponent[sign..]) {
            len += 1 + sign + count;
        }
    }
    len
}

fn word(text: &str) -> usize {
    if text.starts_with('@') {
        return 0;
    }
    let mut rest = text;
    loop {
        rest = rest.trim_start_matches(is_word_char);
        match variable(rest) {
            Some((_, after)) => rest = after,
            None => return text.len() - rest.len(),
        }
    }
}

fn is_word_char(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '@'
}

/// The name in a leading `${name}`, and the text after it.
pub(super) fn variable(text: &str) -> Option<(&str, &str)> {
    let inner = text.strip_prefix("${")?;
    let (name, rest) = inner.split_at(inner.find(|c| !is_word_char(c))?);
    Some((name, rest.strip_prefix('}')?))
}
