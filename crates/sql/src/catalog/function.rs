//! Functions that `CREATE FUNCTION` defines.

use std::sync::Arc;

use freshet_data::{Field, Type};
use freshet_expr::{Expr, Kind, ScriptAggregate};
use serde::{Deserialize, Serialize};

/// Calls are inlined, so what has been planned does not depend on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlFunction {
    /// In upper case.
    pub name: String,
    pub parameters: Vec<Field>,
    pub body: Body,
    /// The statement that created it, as it was written.
    pub statement: String,
}

/// An expression's first variables are the parameters.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    Scalar(Expr),
    /// The array of its rows.
    Table(Expr),
    Aggregate(Arc<ScriptAggregate>),
}

impl SqlFunction {
    pub fn kind(&self) -> Kind {
        match self.body {
            Body::Scalar(_) => Kind::Scalar,
            Body::Table(_) => Kind::Table,
            Body::Aggregate(_) => Kind::Aggregate,
        }
    }

    /// Of a table function, the array of its rows.
    pub fn returns(&self) -> &Type {
        match &self.body {
            Body::Scalar(body) | Body::Table(body) => body.ty(),
            Body::Aggregate(script) => &script.returns,
        }
    }
}
