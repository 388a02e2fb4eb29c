//! Functions that `CREATE FUNCTION` defines.

use freshet_data::Field;
use freshet_expr::Expr;
use serde::{Deserialize, Serialize};

/// Calls are inlined, so what has been planned does not depend on it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SqlFunction {
    /// In upper case.
    pub name: String,
    pub parameters: Vec<Field>,
    /// Its first variables are the parameters, and it has the declared type.
    pub body: Expr,
    /// The statement that created it, as it was written.
    pub statement: String,
}
