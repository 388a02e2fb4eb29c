//! Calls of scalar, aggregate and table functions, with their lambdas.

use freshet_data::Type;
use freshet_expr::{AggregateCall, Expr, Function, Kind};

use super::expr::{Deferred, ExprBinder, Place};
use super::over::WINDOW_FUNCTIONS;
use super::{Located, invalid};
use crate::ast::{self, Call, ExprKind, Ident};
use crate::catalog::Body;
use crate::{Catalog, Code, Error, Result, Setting, Span, SqlFunction};

/// What a call names.
#[derive(Clone, Copy)]
pub(super) enum Callee<'c> {
    Provided(&'static Function),
    Created(&'c SqlFunction),
}

impl<'c> Callee<'c> {
    /// Fails unless the call has a form that suits the function.
    pub fn of(call: &Call, catalog: &'c Catalog, span: Span) -> Result<Self> {
        if WINDOW_FUNCTIONS.contains(&call.name.name.as_str()) {
            return Err(invalid(format!("{} needs an OVER clause", call.name), span));
        }
        let callee = match catalog.function(&call.name.name) {
            Some(function) => Self::Created(function),
            None => Function::named(&call.name.name)
                .map(Self::Provided)
                .at(call.name.span)
                .map_err(|error| Error { code: Code::UndefinedFunction, ..error })?,
        };
        let name = callee.name();
        if call.star && name != "COUNT" {
            return Err(invalid(format!("{name} does not take *"), span));
        }
        if callee.kind() != Kind::Aggregate && (call.distinct || call.filter.is_some()) {
            let message = format!("DISTINCT and FILTER are for aggregates, and {name} is not one");
            return Err(invalid(message, span));
        }
        Ok(callee)
    }

    fn name(self) -> &'c str {
        match self {
            Self::Provided(function) => function.name,
            Self::Created(function) => &function.name,
        }
    }

    pub fn kind(self) -> Kind {
        match self {
            Self::Provided(function) => function.kind,
            Self::Created(function) => function.kind(),
        }
    }
}

/// Whether an expression calls an aggregate, and so makes its query a grouped one.
pub(super) fn has_aggregate(expr: &ast::Expr, catalog: &Catalog) -> bool {
    let aggregates = |call: &Call| {
        let created = catalog.function(&call.name.name).map(SqlFunction::kind);
        let kind = created.or_else(|| Some(Function::find(&call.name.name)?.kind));
        call.over.is_none() && kind == Some(Kind::Aggregate)
    };
    matches!(&expr.kind, ExprKind::Call(call) if aggregates(call))
        || expr.children().into_iter().any(|child| has_aggregate(child, catalog))
}

/// Whether a call of this name means something whatever the catalog holds.
pub(crate) fn is_provided(name: &str) -> bool {
    const FORMS: &[&str] = &["ARRAY", "CAST", "EXTRACT", "MAP", "STRUCT", "UNNEST"];
    let name = name.to_uppercase();
    Function::find(&name).is_some() || WINDOW_FUNCTIONS.contains(&&*name) || FORMS.contains(&&*name)
}

impl ExprBinder<'_> {
    pub fn call(&mut self, call: &Call, span: Span) -> Result<Expr> {
        if let Some(over) = &call.over {
            return self.window_call(call, over, span);
        }
        let function = Callee::of(call, self.binder.catalog, span)?;
        match function.kind() {
            Kind::Aggregate => self.aggregate(function, call, span),
            Kind::Table => self.table_function(function, call, span),
            Kind::Scalar => self.value_of(function, call, span),
        }
    }

    /// A scalar function's result, or the array of a table function's rows.
    pub fn value_of(&mut self, function: Callee, call: &Call, span: Span) -> Result<Expr> {
        let args = self.arguments(function, call, span)?;
        match function {
            Callee::Provided(function) => {
                Expr::call(function.name, args, self.binder.semantics).at(span)
            }
            Callee::Created(SqlFunction { name, body, .. }) => match body {
                Body::Scalar(body) | Body::Table(body) => {
                    self.inline(name, body, &args, call, span)
                }
                Body::Aggregate(_) => {
                    Err(invalid(format!("aggregate {name} is not allowed here"), span))
                }
            },
        }
    }

    fn aggregate(&mut self, function: Callee, call: &Call, span: Span) -> Result<Expr> {
        if !self.place.aggregates {
            let message =
                format!("the aggregate {} cannot be used in {}", function.name(), self.place.name);
            let error = Error::new(Code::Grouping, message).at(span);
            return Err(if self.place.name == "WHERE" { error.hint("Use HAVING.") } else { error });
        }
        let place = Place { name: "another aggregate", subqueries: true, ..Place::default() };
        let bound =
            self.outside_lambdas(place, |this| this.aggregate_call(function, call, span))?;
        let ty = bound.ty().clone();
        Ok(self.defer(Deferred::Aggregate(bound), ty))
    }

    pub fn aggregate_call(
        &mut self,
        function: Callee,
        call: &Call,
        span: Span,
    ) -> Result<AggregateCall> {
        let filter = call.filter.as_ref().map(|filter| self.bind(filter)).transpose()?;
        let (args, semantics) = (self.arguments(function, call, span)?, self.binder.semantics);
        let bound = match function {
            Callee::Created(SqlFunction { body: Body::Aggregate(script), .. }) => {
                AggregateCall::script(script, args, call.distinct, filter, semantics)
            }
            _ => AggregateCall::new(function.name(), args, call.distinct, filter, semantics),
        };
        let mut bound = bound.at(span)?;
        let limit = match function.name() {
            "COLLECT_LIST" => self.binder.settings.count(&Setting::COLLECT_LIST_LIMIT),
            "COLLECT_SET" => self.binder.settings.count(&Setting::COLLECT_SET_LIMIT),
            _ => None,
        };
        if let Some(limit) = limit.and_then(|limit| usize::try_from(limit).ok()) {
            bound.limit_collected(limit);
        }
        Ok(bound)
    }

    fn table_function(&mut self, function: Callee, call: &Call, span: Span) -> Result<Expr> {
        if !self.place.table_functions {
            let message = format!(
                "the table function {} cannot be used in {}",
                function.name(),
                self.place.name
            );
            return Err(invalid(message, span));
        }
        let place = Place { name: "another table function", table_functions: false, ..self.place };
        let array = self.outside_lambdas(place, |this| this.value_of(function, call, span))?;
        let Type::Array(item) = array.ty().clone() else {
            return Err(invalid(format!("{} needs an array", function.name()), span));
        };
        Ok(self.defer(Deferred::Unnest(array), *item))
    }

    /// An operator evaluates what is deferred, and no lambda's parameters exist there.
    pub fn outside_lambdas<T>(
        &mut self,
        place: Place,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let variables = std::mem::take(&mut self.variables);
        let result = self.within(place, bind);
        self.variables = variables;
        result
    }

    fn arguments(&mut self, function: Callee, call: &Call, span: Span) -> Result<Vec<Expr>> {
        let function = match function {
            Callee::Provided(function) => function,
            Callee::Created(function) => return self.declared_arguments(function, call, span),
        };
        let mut args = Vec::with_capacity(call.args.len());
        for arg in &call.args {
            let unit = match &arg.kind {
                ExprKind::Column { qualifier: None, name }
                    if !name.quoted && function.takes_unit(args.len()) =>
                {
                    Expr::unit(&name.name)
                }
                _ => None,
            };
            args.push(match (unit, &arg.kind) {
                (Some(unit), _) => unit,
                (_, ExprKind::Lambda { parameters, body }) => {
                    let types = function.lambda_parameters(&args, parameters.len()).at(arg.span)?;
                    self.lambda(parameters, types, body)?
                }
                _ => self.bind(arg)?,
            });
        }
        Ok(args)
    }

    fn lambda(&mut self, parameters: &[Ident], types: Vec<Type>, body: &ast::Expr) -> Result<Expr> {
        let first = self.variables.len();
        for (parameter, ty) in parameters.iter().zip(&types) {
            // By default the innermost name wins; ksqlDB lets none hide another.
            let ksqldb = self.binder.ksqldb();
            let rivals = &self.variables[if ksqldb { 0 } else { first }..];
            if rivals.iter().any(|(name, _)| *name == parameter.name)
                || ksqldb && self.scope.has(&parameter.name)
            {
                let message = format!("the name \"{parameter}\" is already in use");
                return Err(Error::new(Code::AmbiguousColumn, message).at(parameter.span));
            }
            self.variables.push((parameter.name.clone(), ty.clone()));
        }
        let body = self.bind(body)?;
        self.variables.truncate(first);
        Ok(Expr::lambda(first, types, body))
    }
}
