//! What follows `CREATE FUNCTION`.

use super::cursor::Parser;
use crate::ast::{CreateFunction, Statement};
use crate::{Code, Error, Result};

impl Parser<'_> {
    pub(super) fn create_function(&mut self, or_replace: bool) -> Result<Statement> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
        self.expect("(")?;
        let parameters =
            self.list_until(")", |parser| Ok((parser.name()?, parser.data_type()?)))?;
        self.expect("RETURNS")?;
        let returns = self.data_type()?;
        if self.eat("LANGUAGE") && !self.eat("SQL") {
            let error = Error::new(Code::Unsupported, "a function's language must be SQL");
            return Err(error.at(self.here()).hint("The freshet crate adds functions in Rust."));
        }
        self.expect("RETURN")?;
        let body = self.expr()?;
        let create = CreateFunction { name, or_replace, if_not_exists, parameters, returns, body };
        Ok(Statement::CreateFunction(Box::new(create)))
    }
}
