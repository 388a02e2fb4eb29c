//! `CREATE FUNCTION` and `DROP FUNCTION`.

use std::collections::HashSet;

use freshet_data::{Field, Type};
use freshet_expr::{Expr, Script, ScriptAggregate};

use super::{Definition, Planned, Planner, unless};
use crate::ast::{CreateFunction, FunctionBody, Ident};
use crate::catalog::Body;
use crate::query::{Located, bind_body, is_provided};
use crate::{Change, Code, Error, SqlFunction};

impl Planner<'_> {
    pub fn create_function(&self, create: &CreateFunction) -> Planned<Definition> {
        let CreateFunction { name, or_replace, if_not_exists, .. } = create;
        check_not_provided(name)?;
        if self.catalog.function(&name.name).is_some() && (*if_not_exists || !or_replace) {
            let message = format!("the function \"{name}\" already exists");
            let error = Error::new(Code::AlreadyExists, message).at(name.span);
            return unless(*if_not_exists, error.hint("Drop it first, or use CREATE OR REPLACE."));
        }
        let (mut parameters, mut names) = (Vec::new(), HashSet::new());
        for (parameter, ty) in &create.parameters {
            if !names.insert(&parameter.name) {
                let message = format!("the function has two parameters named \"{parameter}\"");
                return Err(Error::new(Code::DuplicateColumn, message).at(parameter.span).into());
            }
            parameters.push(Field::new(&parameter.name, self.catalog.resolve_type(ty)?));
        }
        let returns = self.catalog.resolve_type(&create.returns)?;
        let (returns, of_kind): (_, fn(Expr) -> Body) = match create.returns_rows {
            true => (Type::array(returns), Body::Table),
            false => (returns, Body::Scalar),
        };
        let name = name.name.to_uppercase();
        let body = match &create.body {
            FunctionBody::Sql(body) => {
                of_kind(bind_body(body, &parameters, &returns, self.catalog, self.settings)?)
            }
            FunctionBody::JavaScript(body) => {
                let spelled = |(name, _): &(Ident, _)| {
                    if name.quoted { name.name.clone() } else { name.name.to_lowercase() }
                };
                let names = create.parameters.iter().map(spelled).collect();
                let script =
                    Script { name: name.clone(), parameters: names, body: body.value.clone() };
                let args =
                    (0..).zip(&parameters).map(|(at, field)| Expr::variable(at, field.ty.clone()));
                of_kind(Expr::script(script, args.collect(), returns).at(body.span)?)
            }
            FunctionBody::Aggregate { state, script } => {
                let state = state.as_ref().map(|state| self.catalog.resolve_type(state));
                let aggregate = ScriptAggregate {
                    name: name.clone(),
                    parameters: parameters.iter().map(|field| field.ty.clone()).collect(),
                    state: state.transpose()?.unwrap_or_else(|| returns.clone()),
                    returns,
                    body: script.value.clone(),
                };
                aggregate.check().at(script.span)?;
                Body::Aggregate(aggregate.into())
            }
        };
        let message = format!("Created the function {name}");
        let function = SqlFunction { name, parameters, body, statement: self.text.to_owned() };
        Ok(Definition::new(vec![Change::PutFunction(Box::new(function))], message))
    }

    pub fn drop_function(&self, name: &Ident, if_exists: bool) -> Planned<Definition> {
        let Some(SqlFunction { name, .. }) = self.catalog.function(&name.name) else {
            check_not_provided(name)?;
            let message = format!("there is no function \"{name}\"");
            let error = Error::new(Code::UndefinedFunction, message).at(name.span);
            let known = self.catalog.functions().map(|function| &function.name);
            return unless(if_exists, error.did_you_mean(&name.name, known));
        };
        let message = format!("Dropped the function {name}");
        Ok(Definition::new(vec![Change::DropFunction(name.clone())], message))
    }
}

fn check_not_provided(name: &Ident) -> Result<(), Error> {
    if !is_provided(&name.name) {
        return Ok(());
    }
    let message = format!("the function \"{name}\" is built in, and cannot be changed");
    Err(Error::new(Code::AlreadyExists, message).at(name.span))
}
