//! Numbers, strings and the other constants.

use super::MAX_DIGITS;
use super::cursor::Parser;
use super::lexer::Kind;
use crate::ast::{Literal, Spanned};
use crate::{Code, Error, Result};

impl Parser<'_> {
    pub(super) fn sees_literal(&self) -> bool {
        let token = self.peek(0);
        matches!(token.kind, Kind::String | Kind::Number)
            || token.is_any(&["NULL", "TRUE", "FALSE"])
            || token.is("-") && self.peek(1).kind == Kind::Number
    }

    pub(super) fn literal(&mut self) -> Result<Literal> {
        match self.peek(0).kind {
            _ if !self.sees_literal() => Err(self.expected_string("a string, number or boolean")),
            Kind::String => Ok(Literal::String(self.string()?.value)),
            Kind::Word => self.one_of(&[
                ("NULL", Literal::Null),
                ("TRUE", Literal::Boolean(true)),
                ("FALSE", Literal::Boolean(false)),
            ]),
            _ => self.number(),
        }
    }

    fn number(&mut self) -> Result<Literal> {
        let start = self.here();
        let negated = self.eat("-");
        // A number that came from a variable may have a sign of its own.
        let text = &self.advance().text;
        let text = match text.strip_prefix('-') {
            _ if !negated => text.to_string(),
            Some(unsigned) => unsigned.to_owned(),
            None => format!("-{text}"),
        };
        let error = |code, message: String| Error::new(code, message).at(self.since(start));
        if text.bytes().filter(u8::is_ascii_digit).count() > MAX_DIGITS as usize {
            Err(error(Code::LimitExceeded, format!("a number has at most {MAX_DIGITS} digits")))
        } else if text.contains(['e', 'E']) {
            let value = text.parse().ok().filter(|value: &f64| value.is_finite());
            value.map(Literal::Double).ok_or_else(|| {
                error(Code::InvalidValue, format!("{text} is too large for a DOUBLE"))
            })
        } else if text.contains('.') {
            Ok(Literal::Decimal(text))
        } else {
            text.parse().map(Literal::Integer).map_err(|_| {
                error(Code::InvalidValue, format!("{text} is too large for a BIGINT"))
                    .hint(format!("For a DECIMAL, write {text}.0"))
            })
        }
    }

    /// A whole number that is not negative and fits a `BIGINT`.
    pub(super) fn count(&mut self) -> Result<u64> {
        if let Some(argument) = self.supplied().filter(|argument| !argument.ty.is_temporal())
            && let Some(count @ 0..) = argument.value.as_ref().map_or(Some(1), |v| v.datum().int())
        {
            self.advance();
            return Ok(count.unsigned_abs());
        }
        let token = self.peek(0);
        if token.kind != Kind::Number || !token.text.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(self.expected("a whole number"));
        }
        match self.number()? {
            Literal::Integer(count) => Ok(count.unsigned_abs()),
            _ => unreachable!("digits alone make an integer"),
        }
    }

    pub(super) fn string(&mut self) -> Result<Spanned<String>> {
        if self.peek(0).kind != Kind::String {
            return Err(self.expected_string("a string"));
        }
        Ok(self.text())
    }

    /// Takes any token, as it was written but for its quotes.
    pub(super) fn text(&mut self) -> Spanned<String> {
        let token = self.advance();
        Spanned { value: token.text.to_string(), span: token.span }
    }

    fn expected_string(&self, what: &str) -> Error {
        let error = self.expected(what);
        if self.is_name(0) { error.hint("A string goes between single quotes.") } else { error }
    }
}
