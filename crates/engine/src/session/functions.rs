//! `SHOW FUNCTIONS` and `DESCRIBE FUNCTION`.

use freshet_expr::{Custom, Function, Kind};
use freshet_sql::ast::Ident;
use freshet_sql::{Catalog, Code, SqlFunction};

use crate::Result;

/// A function of any origin, as it is shown.
#[derive(Clone, Debug)]
pub struct FunctionFacts {
    pub name: String,
    /// `SCALAR`, `AGGREGATE` or `TABLE`.
    pub kind: &'static str,
    pub category: &'static str,
    pub description: String,
    /// A call and its result.
    pub example: Option<(&'static str, &'static str)>,
    pub aliases: &'static [&'static str],
    /// The types of each one's parameters, and of its result.
    pub signatures: Vec<(Vec<String>, String)>,
}

fn kind_name(kind: Kind) -> &'static str {
    match kind {
        Kind::Scalar => "SCALAR",
        Kind::Aggregate => "AGGREGATE",
        Kind::Table => "TABLE",
    }
}

impl From<&Function> for FunctionFacts {
    fn from(function: &Function) -> Self {
        let overloads = function.overloads.iter();
        Self {
            name: function.name.to_owned(),
            kind: kind_name(function.kind),
            category: function.category,
            description: function.doc.to_owned(),
            example: Some(function.example).filter(|(call, _)| !call.is_empty()),
            aliases: function.aliases,
            signatures: overloads
                .map(|one| (one.parameters(), one.returns().to_string()))
                .collect(),
        }
    }
}

impl From<&SqlFunction> for FunctionFacts {
    fn from(function: &SqlFunction) -> Self {
        let parameters = function.parameters.iter().map(|field| field.ty.to_string());
        Self {
            name: function.name.clone(),
            kind: kind_name(function.kind()),
            category: "SQL functions",
            description: function.statement.clone(),
            example: None,
            aliases: &[],
            signatures: vec![(parameters.collect(), function.returns().to_string())],
        }
    }
}

/// In the order of their names.
pub(super) fn all(catalog: &Catalog) -> Vec<FunctionFacts> {
    let provided = Function::all().chain(Custom::declarations()).map(FunctionFacts::from);
    let mut all: Vec<_> = provided.chain(catalog.functions().map(FunctionFacts::from)).collect();
    all.sort_by(|a, b| a.name.cmp(&b.name));
    all
}

pub(super) fn named(name: &Ident, catalog: &Catalog) -> Result<FunctionFacts> {
    if let Some(function) = catalog.function(&name.name) {
        return Ok(function.into());
    }
    Function::named(&name.name).map(FunctionFacts::from).map_err(|why| {
        let error = freshet_sql::Error::new(Code::UndefinedFunction, why.message).at(name.span);
        freshet_sql::Error { hint: why.hint, ..error }.into()
    })
}
