//! SQL text to [syntax trees](crate::ast), by recursive descent without backtracking.
//!
//! Time and memory are linear in the text, and no tree is higher than [`MAX_DEPTH`], so later
//! passes may recurse freely.

mod call;
mod create;
mod cursor;
mod dashboard;
mod duration;
mod expr;
mod from;
mod function;
mod lexer;
mod literal;
mod query;
mod statement;
#[cfg(test)]
mod tests;
mod tokens;
mod types;
mod variables;
mod window;

use cursor::Parser;
pub use lexer::{Kind, Lexer};
pub use variables::Variables;

use crate::ast::{Argument, DataType, Expr, Statement};
use crate::{Result, Span};

/// The longest statement, with its variables replaced.
pub const MAX_STATEMENT_BYTES: usize = 8 << 20;

/// The greatest depth of a statement. A level is a pair of parentheses, a call, or one link in a
/// chain of operators, joins, unions or `WITH` tables; a query takes several. Lists, and chains of
/// `AND` or of `OR`, take one however long they are.
pub const MAX_DEPTH: usize = 500;

/// The most digits in a number, and the greatest precision of a `DECIMAL`.
pub const MAX_DIGITS: u32 = 1000;

/// The text of one statement, with its semicolon if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StatementText<'a> {
    pub text: &'a str,
    /// Where `text` is in the script.
    pub span: Span,
}

impl<'a> From<&'a str> for StatementText<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, span: Span::new(0, text.len()) }
    }
}

/// The statements of a script, without the comments and empty statements between them.
///
/// Splitting cannot fail: a quote or comment that is left open runs to the end of the script, and
/// [`parse_statement`] refuses it.
pub fn split(script: &str) -> impl Iterator<Item = StatementText<'_>> {
    let ends = |(kind, span): &(Kind, Span)| *kind == Kind::Symbol && &script[span.range()] == ";";
    let mut lexer = Lexer::new(script);
    std::iter::from_fn(move || {
        let (_, mut span) = lexer.find(|lexeme| !ends(lexeme))?;
        for lexeme in lexer.by_ref() {
            span = span.to(lexeme.1);
            if ends(&lexeme) {
                break;
            }
        }
        Some(StatementText { text: &script[span.range()], span })
    })
}

/// Parses one statement. Spans point into the script, as it was before `variables` were replaced.
pub fn parse_statement<'a>(
    statement: impl Into<StatementText<'a>>,
    variables: &Variables,
) -> Result<Statement> {
    parse_prepared(statement.into(), variables, &[])
}

/// Parses a statement whose parameters have these arguments, the first being that of `$1`.
pub fn parse_prepared<'a>(
    statement: StatementText<'a>,
    variables: &Variables,
    arguments: &'a [Argument],
) -> Result<Statement> {
    let mut parser = Parser::new(statement, variables)?;
    parser.arguments = arguments;
    let statement = parser.statement()?;
    parser.eat(";");
    parser.finish(statement, "the end of the statement")
}

pub fn parse_expression(text: &str) -> Result<Expr> {
    let mut parser = Parser::new(text.into(), &Variables::default())?;
    let expr = parser.expr()?;
    parser.finish(expr, "the end of the expression")
}

pub fn parse_type(text: &str) -> Result<DataType> {
    let mut parser = Parser::new(text.into(), &Variables::default())?;
    let ty = parser.data_type()?;
    parser.finish(ty, "the end of the type")
}
