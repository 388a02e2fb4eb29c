//! Aggregates: calls as plain data, and the accumulators that compute them.
//!
//! Invariant: a saved state is one datum that depends only on the rows that it stands for, however
//! they were split, merged or taken back. The few aggregates that depend on order say so.

mod cardinality;
mod column;
mod exact;
mod folded;
mod functions;
mod held;
mod lists;
mod moments;
mod resolve;
mod simple;
mod sum;
mod tally;

use std::fmt;
use std::sync::Arc;

use freshet_data::{Datum, Decimal, Type};
use serde::{Deserialize, Serialize};

pub use column::Accumulators;
pub use functions::EXAMPLE_ROWS;
pub(crate) use functions::FUNCTIONS;
pub(crate) use resolve::custom;

use crate::function::Body;
use crate::{Context, Expr, Function, Outcome, ScriptAggregate, Semantics, TypeError};
use cardinality::Cardinality;
use column::Aggregate;
use exact::Exact;
use lists::{Best, CollectList, CollectSet};
use moments::{Correlation, Variance};
use simple::Count;
use sum::{Sum, Totals};
use tally::Tally;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct AggregateCall {
    /// What each row contributes. Constant parameters are not among them.
    pub args: Vec<Expr>,
    /// Rows with equal arguments count once.
    pub distinct: bool,
    /// Only the rows where this is TRUE contribute. The operator applies it.
    pub filter: Option<Expr>,
    name: String,
    parameters: Vec<Expr>,
    method: Method,
    ty: Type,
    #[serde(skip)]
    fold: folded::Found,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Extreme {
    Min,
    Max,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Method {
    Count(Count),
    Extreme(Extreme),
    SumIntegers(Sum),
    SumDoubles(Sum),
    SumDecimals(Sum),
    Variance(Variance),
    Correlation(Correlation),
    CollectList(CollectList),
    CollectSet(CollectSet),
    Best(Best),
    Tally(Tally),
    Cardinality(Cardinality),
    /// The [`Fold`](crate::Fold) that is registered under the call's name.
    Custom {
        is_order_sensitive: bool,
    },
    Script(Arc<ScriptAggregate>),
}

/// Evaluates `$body` with the [`Aggregate`] that a method holds, or else `$folded`.
macro_rules! with_aggregate {
    ($method:expr, $aggregate:ident => $body:expr, $folded:expr) => {
        match $method {
            Method::Count($aggregate) => $body,
            Method::Extreme($aggregate) => $body,
            Method::SumIntegers(sum) => {
                let $aggregate = &Totals::<i128>::new(sum);
                $body
            }
            Method::SumDoubles(sum) => {
                let $aggregate = &Totals::<Exact>::new(sum);
                $body
            }
            Method::SumDecimals(sum) => {
                let $aggregate = &Totals::<Decimal>::new(sum);
                $body
            }
            Method::Variance($aggregate) => $body,
            Method::Correlation($aggregate) => $body,
            Method::CollectList($aggregate) => $body,
            Method::CollectSet($aggregate) => $body,
            Method::Best($aggregate) => $body,
            Method::Tally($aggregate) => $body,
            Method::Cardinality($aggregate) => $body,
            Method::Custom { .. } | Method::Script(_) => $folded,
        }
    };
}

/// What a function's declaration makes of a call's arguments.
pub(crate) struct Resolved {
    method: Method,
    args: Vec<Expr>,
    parameters: Vec<Expr>,
    /// The function is COUNT of distinct values under another name.
    counts_distinct: bool,
    /// The result's type, where the signature does not say it all.
    ty: Option<Type>,
}

impl AggregateCall {
    /// Equal for calls that keep their state in the same way.
    pub fn without_arguments(&self) -> Self {
        Self { args: Vec::new(), filter: None, ..self.clone() }
    }

    /// `name([DISTINCT] args) [FILTER (WHERE filter)]`. `COUNT(*)` has no arguments.
    pub fn new(
        name: &str,
        args: Vec<Expr>,
        distinct: bool,
        filter: Option<Expr>,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        let function = Function::named(name)?;
        let (overload, args, ty) = function.resolve(args, semantics)?;
        let Body::Aggregate(resolve) = function.overloads[overload].body else {
            return Err(TypeError::new(format!("{} is not an aggregate", function.name)));
        };
        if distinct && args.is_empty() {
            return Err(TypeError::new("DISTINCT needs an argument"));
        }
        let resolved = resolve(args, semantics).map_err(|error| TypeError {
            message: format!("{}: {}", function.name, error.message),
            ..error
        })?;
        let mut call = Self {
            args: resolved.args.into_iter().map(|arg| arg.contained(semantics)).collect(),
            distinct: (distinct || resolved.counts_distinct)
                && !matches!(resolved.method, Method::Extreme(_)),
            filter: filter.map(|filter| filter.predicate("FILTER", semantics)).transpose()?,
            name: if resolved.counts_distinct { "COUNT" } else { function.name }.into(),
            parameters: resolved.parameters,
            method: resolved.method,
            ty: resolved.ty.unwrap_or(ty),
            fold: folded::Found::default(),
        };
        if let Method::Custom { .. } = call.method {
            let is_order_sensitive = folded::implementation(&call).is_order_sensitive();
            call.method = Method::Custom { is_order_sensitive };
        }
        match call.method {
            Method::CollectList(_) if distinct => {
                Self::new("COLLECT_SET", call.args, false, call.filter, semantics)
            }
            _ if distinct && call.is_order_sensitive() => {
                Err(TypeError::new(format!("{} does not take DISTINCT", function.name)))
            }
            _ => Ok(call),
        }
    }

    /// As [`new`](Self::new), with arguments that have the script's types.
    pub fn script(
        script: &Arc<ScriptAggregate>,
        args: Vec<Expr>,
        distinct: bool,
        filter: Option<Expr>,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        if distinct && args.is_empty() {
            return Err(TypeError::new("DISTINCT needs an argument"));
        }
        Ok(Self {
            args: args.into_iter().map(|arg| arg.contained(semantics)).collect(),
            distinct,
            filter: filter.map(|filter| filter.predicate("FILTER", semantics)).transpose()?,
            name: script.name.clone(),
            parameters: Vec::new(),
            method: Method::Script(Arc::clone(script)),
            ty: script.returns.clone(),
            fold: folded::Found::default(),
        })
    }

    /// Makes `COLLECT_LIST` or `COLLECT_SET` drop the values beyond this many.
    pub fn limit_collected(&mut self, values: usize) {
        if let Method::CollectList(CollectList { limit })
        | Method::CollectSet(CollectSet { limit }) = &mut self.method
        {
            *limit = values;
        }
    }

    /// The function's name, in upper case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The function's name, if the process has not registered it with the same types.
    pub fn missing_function(&self) -> Option<&str> {
        let is_missing = match self.method {
            Method::Script(_) => !cfg!(feature = "javascript"),
            _ => crate::Custom::lacks(&self.name, &self.args, &self.ty),
        };
        is_missing.then_some(&self.name)
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Whether the function accepts negative diffs, `distinct` aside.
    pub fn is_retractable(&self) -> bool {
        with_aggregate!(&self.method, aggregate => aggregate.is_retractable(),
            false)
    }

    /// Whether rows must come in the order of their positions, after the state of those before.
    pub fn is_order_sensitive(&self) -> bool {
        with_aggregate!(&self.method, aggregate => aggregate.is_order_sensitive(),
            self.method == Method::Custom { is_order_sensitive: true })
    }

    pub fn extreme(&self) -> Option<Extreme> {
        if let Method::Extreme(extreme) = self.method { Some(extreme) } else { None }
    }

    /// The call for an operator that itself feeds each distinct value once.
    pub fn without_distinct(&self) -> Self {
        Self { distinct: false, ..self.clone() }
    }

    pub fn accumulators(&self) -> Box<dyn Accumulators> {
        if self.distinct {
            return column::new(&Tally::Distinct);
        }
        self.plain_accumulators()
    }

    fn plain_accumulators(&self) -> Box<dyn Accumulators> {
        with_aggregate!(&self.method, aggregate => column::new(aggregate),
            Box::new(folded::Folded::new(self)))
    }

    /// The result for a state that this call's accumulators saved.
    pub fn finish<'a>(&self, state: Datum<'a>, cx: &'a Context) -> Outcome<'a> {
        if self.distinct {
            return tally::finish_distinct(self, state, cx);
        }
        self.finish_plain(state, cx)
    }

    fn finish_plain<'a>(&self, state: Datum<'a>, cx: &'a Context) -> Outcome<'a> {
        with_aggregate!(&self.method, aggregate => aggregate.finish(state, &self.ty, cx),
            folded::finish(self, state, cx))
    }

    /// Shows columns by these names.
    pub fn display<'a, S: AsRef<str>>(&'a self, names: &'a [S]) -> impl fmt::Display + 'a {
        fmt::from_fn(move |f| {
            let args = self.args.iter().chain(&self.parameters);
            let args: Vec<_> = args.map(|arg| arg.display(names).to_string()).collect();
            let args = if args.is_empty() { "*".into() } else { args.join(", ") };
            write!(f, "{}({}{args})", self.name, if self.distinct { "DISTINCT " } else { "" })?;
            self.filter
                .iter()
                .try_for_each(|filter| write!(f, " FILTER (WHERE {})", filter.display(names)))
        })
    }
}
