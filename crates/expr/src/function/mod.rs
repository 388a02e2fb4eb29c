//! How a function is declared. One [`Function`] feeds type checking, evaluation and the docs.

pub(crate) mod custom;
mod param;
mod resolve;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::LazyLock;

use freshet_data::{Datum, Type};

pub use param::Param;

use crate::aggregate::Resolved;
use crate::eval::Lazy;
use crate::{Context, Expr, Outcome, Semantics, TypeError, aggregate, scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Scalar,
    Aggregate,
    /// Evaluates to an array, each item of which becomes a row.
    Table,
}

pub struct Function {
    /// In upper case, as are the aliases.
    pub name: &'static str,
    pub aliases: &'static [&'static str],
    pub kind: Kind,
    /// The heading that the function is listed under.
    pub category: &'static str,
    pub doc: &'static str,
    /// A call in SQL and its result cast to `STRING`. A table function's result is the array of
    /// its rows. An aggregate's call reads [`EXAMPLE_ROWS`](crate::EXAMPLE_ROWS).
    pub example: (&'static str, &'static str),
    /// A call takes the one that needs the least conversion, and of equals the first.
    pub overloads: &'static [Overload],
}

/// One signature of a function, with its evaluation.
pub struct Overload {
    params: &'static [Param],
    returns: Param,
    typed_by: Option<Typing>,
    compiled: &'static [(usize, Check)],
    only: Option<Semantics>,
    variadic: bool,
    pub(crate) takes_nulls: bool,
    pub(crate) volatile: bool,
    pub(crate) body: Body,
}

type Typing = fn(&[Expr]) -> Result<Type, TypeError>;
pub(crate) type Check = fn(&str) -> Result<(), String>;
type Eval = for<'a> fn(&[Datum<'a>], &'a Context) -> Outcome<'a>;
type LazyEval = for<'a> fn(&Lazy<'a, '_>) -> Outcome<'a>;
type Resolve = fn(Vec<Expr>, Semantics) -> Result<Resolved, TypeError>;

/// A function specialized for one call.
pub(crate) type Prepared = Box<dyn for<'a> Fn(&[Datum<'a>], &'a Context) -> Outcome<'a> + Send>;

/// Boxes a closure, and tells the compiler how its result borrows from its arguments.
pub(crate) fn prepared(
    eval: impl for<'a> Fn(&[Datum<'a>], &'a Context) -> Outcome<'a> + Send + 'static,
) -> Prepared {
    Box::new(eval)
}

pub(crate) enum Body {
    Eval(Eval),
    Prepare(fn(&Expr) -> Prepared),
    Lazy(LazyEval),
    Aggregate(Resolve),
}

impl Overload {
    const fn new(params: &'static [Param], returns: Param, body: Body) -> Self {
        Self {
            params,
            returns,
            typed_by: None,
            compiled: &[],
            only: None,
            variadic: false,
            takes_nulls: false,
            volatile: false,
            body,
        }
    }

    /// `eval` gets arguments of the declared types. A NULL among them gives NULL without a call.
    pub(crate) const fn eval(params: &'static [Param], returns: Param, eval: Eval) -> Self {
        Self::new(params, returns, Body::Eval(eval))
    }

    /// As [`eval`](Self::eval), but `prepare` first sees the call, once: its type, and the types
    /// and [constant values](Expr::constant) of its `args`.
    pub(crate) const fn prepare(
        params: &'static [Param],
        returns: Param,
        prepare: fn(&Expr) -> Prepared,
    ) -> Self {
        Self::new(params, returns, Body::Prepare(prepare))
    }

    /// `eval` evaluates the arguments that it needs, and applies lambdas.
    pub(crate) const fn lazy(params: &'static [Param], returns: Param, eval: LazyEval) -> Self {
        Self::new(params, returns, Body::Lazy(eval))
    }

    pub(crate) const fn aggregate(
        params: &'static [Param],
        returns: Param,
        resolve: Resolve,
    ) -> Self {
        Self::new(params, returns, Body::Aggregate(resolve))
    }

    /// The last parameter stands for any number of arguments, none included.
    pub(crate) const fn variadic(self) -> Self {
        Self { variadic: true, ..self }
    }

    /// The function is called with NULL arguments too.
    pub(crate) const fn takes_nulls(self) -> Self {
        Self { takes_nulls: true, ..self }
    }

    /// The result depends on the clock or on chance.
    pub(crate) const fn volatile(self) -> Self {
        Self { volatile: true, ..self }
    }

    pub(crate) const fn only(self, semantics: Semantics) -> Self {
        Self { only: Some(semantics), ..self }
    }

    /// `typing` gives the result's type from the converted arguments, or refuses them.
    pub(crate) const fn typed_by(self, typing: Typing) -> Self {
        Self { typed_by: Some(typing), ..self }
    }

    /// The arguments at these places are patterns, paths or zones. Where a bad one would set every
    /// row aside, a constant is checked as the call is planned.
    pub(crate) const fn compiles(self, compiled: &'static [(usize, Check)]) -> Self {
        Self { compiled, ..self }
    }

    /// The parameters' types as the docs spell them.
    pub fn parameters(&self) -> Vec<String> {
        let mut names: Vec<_> = self.params.iter().map(Param::to_string).collect();
        if let Some(last) = names.last_mut().filter(|_| self.variadic) {
            last.push_str("...");
        }
        names
    }

    pub fn returns(&self) -> &Param {
        &self.returns
    }

    pub fn applies_to(&self, semantics: Semantics) -> bool {
        self.only.is_none_or(|only| only == semantics)
    }
}

impl fmt::Display for Overload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "({}) -> {}", self.parameters().join(", "), self.returns)
    }
}

static BUILT_IN: LazyLock<BTreeMap<&str, &Function>> = LazyLock::new(|| {
    let mut registry = BTreeMap::new();
    for function in scalar::FAMILIES.iter().copied().flatten().chain(aggregate::FUNCTIONS) {
        for &name in function.aliases.iter().chain([&function.name]) {
            assert!(registry.insert(name, function).is_none(), "{name} is declared twice");
        }
    }
    registry
});

impl Function {
    /// Every built-in function, in the order of their names.
    pub fn all() -> impl Iterator<Item = &'static Function> {
        BUILT_IN.iter().filter(|(name, function)| **name == function.name).map(|(_, f)| *f)
    }

    /// The function with this name or alias, in any case.
    pub fn find(name: &str) -> Option<&'static Function> {
        let name = name.to_ascii_uppercase();
        BUILT_IN.get(name.as_str()).copied().or_else(|| custom::Custom::declaration(&name))
    }

    /// As [`find`](Self::find), with an error that suggests a similar name.
    pub fn named(name: &str) -> Result<&'static Function, TypeError> {
        Self::find(name).ok_or_else(|| {
            TypeError::new(format!("function {name} does not exist"))
                .hint("SHOW FUNCTIONS lists those that do.")
                .suggest(name, BUILT_IN.keys().copied())
        })
    }
}
