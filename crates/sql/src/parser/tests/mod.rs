mod errors;
mod grammar;
mod limits;
mod script;

use super::*;

/// At least one of every statement, clause and expression.
const SAMPLES: &str = include_str!("samples.sql");

fn parse(text: &str) -> Result<Statement> {
    parse_statement(text, &Variables::default())
}
