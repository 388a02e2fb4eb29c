//! The binder: from a query's syntax to an optimized [`Plan`].
//!
//! It resolves names, works out keys and chooses between the two semantics. Expressions are typed
//! by `freshet_expr`. Each clause takes [`rows::Rows`] and gives `Rows`, with every column of every
//! source in them; the optimizer then drops what nothing reads.

mod build;
mod call;
mod custom_window;
mod decorrelate;
mod expr;
mod filter;
mod group;
mod inline;
mod interval;
mod items;
mod join;
mod key;
mod lateral;
mod names;
mod nested;
mod output;
mod over;
mod panel;
mod process;
mod rows;
mod scope;
mod select;
mod sets;
mod shared;
mod source;
mod subquery;
mod table_window;
#[cfg(test)]
mod tests;
mod time_bounds;
mod using;
mod window;
mod with;

use std::hash::{BuildHasher, RandomState};
use std::rc::Rc;

use freshet_data::{Type, Value};
use freshet_expr::{Context, Semantics, TypeError};
use freshet_plan::{LocalId, Plan, RelationId, Role, Select, WindowedKey};

use self::decorrelate::Enclosing;
use self::expr::ExprBinder;
pub use self::panel::bind_panel;
use self::scope::Scope;
use self::shared::Shared;
pub(crate) use self::window::longest_wait;
use self::with::CommonTables;
pub(crate) use call::is_provided;
pub(crate) use inline::bind_body;

use crate::{Catalog, Code, Error, Result, Settings, Span, ast};

/// What a persistent query writes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    /// `CREATE STREAM … AS` or `INSERT INTO`.
    Stream,
    Table,
    View,
}

/// A query that defines a relation or inserts into one.
#[derive(Clone, Debug, PartialEq)]
pub struct Persistent {
    /// Its fields are the relation's: keys, values, window bounds. A view's are its `SELECT` list.
    pub plan: Plan,
    /// One for each of the plan's fields. A view has a key only if it selects a whole one.
    pub roles: Vec<Role>,
    pub window: Option<WindowedKey>,
    /// See [`freshet_plan::Query::keeps_key`].
    pub keeps_key: bool,
    /// The relations that it reads, from left to right, each once.
    pub sources: Vec<RelationId>,
}

/// A `SELECT` for a client.
#[derive(Clone, Debug, PartialEq)]
pub struct BoundSelect {
    pub select: Select,
    /// For each of its fields, whether the schema shows it as `KEY`.
    pub key_marks: Vec<bool>,
}

/// Plans a pull query or, if it has an `EMIT` clause, a push query.
pub fn bind_select(
    query: &ast::Query,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<BoundSelect> {
    let purpose = if query.emit.is_some() { Purpose::Push } else { Purpose::Pull };
    Binder::new(purpose, catalog, settings).for_client(query)
}

pub fn bind_persistent(
    query: &ast::Query,
    target: Target,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<Persistent> {
    Binder::new(Purpose::Persistent(target), catalog, settings).for_target(query, target)
}

/// The value of an expression that names no column, as a `ty`.
pub fn bind_constant(
    expr: &ast::Expr,
    ty: &Type,
    catalog: &Catalog,
    settings: &Settings,
) -> Result<Value> {
    let binder = Binder::new(Purpose::Pull, catalog, settings);
    let bound = ExprBinder::new(&binder, &Scope::default(), "VALUES").bind(expr)?;
    let mut context = Context::default();
    context.set_now(jiff::Timestamp::now().as_millisecond());
    context.set_seed(RandomState::new().hash_one(expr.span));
    let value = bound.coerce(ty).at(expr.span)?.evaluate(&context);
    value.map_err(|cause| Error::new(Code::InvalidValue, cause.to_string()).at(expr.span))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Purpose {
    Pull,
    Push,
    Persistent(Target),
}

impl Purpose {
    /// Whether the result becomes records, which have a key and a value.
    fn writes_records(self) -> bool {
        matches!(self, Self::Persistent(Target::Stream | Target::Table))
    }
}

#[derive(Clone)]
struct Binder<'a> {
    catalog: &'a Catalog,
    settings: &'a Settings,
    purpose: Purpose,
    semantics: Semantics,
    /// The query is the input of another.
    nested: bool,
    /// It lies in a subquery or a recursion, where a stream is the table of all its rows.
    relational: bool,
    common: Option<&'a CommonTables<'a>>,
    enclosing: Option<&'a Enclosing<'a>>,
    /// The recursions whose step this is part of.
    recursions: Vec<LocalId>,
    shared: Rc<Shared>,
}

impl<'a> Binder<'a> {
    fn new(purpose: Purpose, catalog: &'a Catalog, settings: &'a Settings) -> Self {
        let semantics =
            if settings.ksqldb_semantics() { Semantics::Ksqldb } else { Semantics::Standard };
        Self {
            catalog,
            settings,
            purpose,
            semantics,
            nested: false,
            relational: false,
            common: None,
            enclosing: None,
            recursions: Vec::new(),
            shared: Rc::default(),
        }
    }

    /// Whether a stream may stand for the table of all its rows.
    fn is_relational(&self) -> bool {
        self.relational
            || match self.purpose {
                Purpose::Pull | Purpose::Persistent(Target::View) => true,
                Purpose::Push => !self.ksqldb(),
                Purpose::Persistent(_) => false,
            }
    }

    fn ksqldb(&self) -> bool {
        self.semantics == Semantics::Ksqldb
    }
}

/// Gives a type error its place in the script.
pub(crate) trait Located<T> {
    fn at(self, span: Span) -> Result<T>;
}

impl<T> Located<T> for Result<T, TypeError> {
    fn at(self, span: Span) -> Result<T> {
        self.map_err(|TypeError { message, hint }| Error {
            code: Code::TypeMismatch,
            message,
            span: Some(span),
            hint,
        })
    }
}

fn invalid(message: impl Into<String>, span: Span) -> Error {
    Error::new(Code::InvalidStatement, message).at(span)
}

fn unsupported(what: &str, span: Span) -> Error {
    Error::new(Code::Unsupported, format!("{what} is not supported")).at(span)
}
