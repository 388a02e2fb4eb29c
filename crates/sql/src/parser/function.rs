//! What follows `CREATE FUNCTION`.

use super::cursor::Parser;
use crate::Result;
use crate::ast::{CreateFunction, FunctionBody, Statement};

impl Parser<'_> {
    pub(super) fn create_function(
        &mut self,
        or_replace: bool,
        is_aggregate: bool,
    ) -> Result<Statement> {
        let (if_not_exists, name) = (self.if_not_exists()?, self.name()?);
        self.expect("(")?;
        let parameters =
            self.list_until(")", |parser| Ok((parser.name()?, parser.data_type()?)))?;
        self.expect("RETURNS")?;
        let returns_rows = !is_aggregate && self.eat("SETOF");
        let returns = self.data_type()?;
        let body = if is_aggregate {
            let state = self.after("STATE", Self::data_type)?;
            self.expect("LANGUAGE JAVASCRIPT AS")?;
            FunctionBody::Aggregate { state, script: self.string()? }
        } else if self.eat("LANGUAGE") && self.one_of(&[("SQL", false), ("JAVASCRIPT", true)])? {
            self.expect("AS")?;
            FunctionBody::JavaScript(self.string()?)
        } else {
            self.expect("RETURN")?;
            FunctionBody::Sql(self.expr()?)
        };
        Ok(Statement::CreateFunction(Box::new(CreateFunction {
            name,
            or_replace,
            if_not_exists,
            parameters,
            returns,
            returns_rows,
            body,
        })))
    }
}
