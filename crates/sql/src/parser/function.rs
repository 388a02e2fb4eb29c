//! What follows `CREATE FUNCTION`.

use super::cursor::Parser;
use crate::Result;
use crate::ast::{CreateFunction, FunctionBody, Statement};

impl Parser<'_> {
    pub(super) fn create_function(&mut self, or_replace: bool) -> Result<Statement> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
        self.expect("(")?;
        let parameters =
            self.list_until(")", |parser| Ok((parser.name()?, parser.data_type()?)))?;
        self.expect("RETURNS")?;
        let returns = self.data_type()?;
        let is_script =
            self.eat("LANGUAGE") && self.one_of(&[("SQL", false), ("JAVASCRIPT", true)])?;
        self.expect(if is_script { "AS" } else { "RETURN" })?;
        let body = if is_script {
            FunctionBody::JavaScript(self.string()?)
        } else {
            FunctionBody::Sql(self.expr()?)
        };
        let create = CreateFunction { name, or_replace, if_not_exists, parameters, returns, body };
        Ok(Statement::CreateFunction(Box::new(create)))
    }
}
