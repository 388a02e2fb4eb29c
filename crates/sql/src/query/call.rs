//! Calls of scalar, aggregate and table functions, with their lambdas.

use freshet_data::Type;
use freshet_expr::{AggregateCall, Expr, Function, Kind};

use super::expr::{Deferred, ExprBinder, Place};
use super::over::WINDOW_FUNCTIONS;
use super::{Located, invalid};
use crate::ast::{self, Call, ExprKind, Ident};
use crate::{Code, Error, Result, Setting, Span};

/// Whether an expression calls an aggregate, and so makes its query a grouped one.
pub(super) fn has_aggregate(expr: &ast::Expr) -> bool {
    let aggregates = |call: &Call| {
        call.over.is_none()
            && Function::find(&call.name.name).is_some_and(|f| f.kind == Kind::Aggregate)
    };
    matches!(&expr.kind, ExprKind::Call(call) if aggregates(call))
        || expr.children().into_iter().any(has_aggregate)
}

/// Whether a call of this name means something whatever the catalog holds.
pub(crate) fn is_provided(name: &str) -> bool {
    const FORMS: &[&str] = &["ARRAY", "CAST", "EXTRACT", "MAP", "STRUCT", "UNNEST"];
    let name = name.to_uppercase();
    Function::find(&name).is_some() || WINDOW_FUNCTIONS.contains(&&*name) || FORMS.contains(&&*name)
}

impl ExprBinder<'_> {
    pub fn call(&mut self, call: &Call, span: Span) -> Result<Expr> {
        if let Some(function) = self.binder.catalog.function(&call.name.name) {
            return self.inline(function, call, span);
        }
        if let Some(over) = &call.over {
            return self.window_call(call, over, span);
        }
        let function = function(call, span)?;
        match function.kind {
            Kind::Aggregate => self.aggregate(function, call, span),
            Kind::Table => self.table_function(function, call, span),
            Kind::Scalar => {
                let args = self.arguments(function, &call.args)?;
                Expr::call(function.name, args, self.binder.semantics).at(span)
            }
        }
    }

    fn aggregate(&mut self, function: &Function, call: &Call, span: Span) -> Result<Expr> {
        if !self.place.aggregates {
            let message =
                format!("the aggregate {} cannot be used in {}", function.name, self.place.name);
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
        function: &Function,
        call: &Call,
        span: Span,
    ) -> Result<AggregateCall> {
        let filter = call.filter.as_ref().map(|filter| self.bind(filter)).transpose()?;
        let args = self.arguments(function, &call.args)?;
        let mut bound =
            AggregateCall::new(function.name, args, call.distinct, filter, self.binder.semantics)
                .at(span)?;
        let limit = match function.name {
            "COLLECT_LIST" => self.binder.settings.count(&Setting::COLLECT_LIST_LIMIT),
            "COLLECT_SET" => self.binder.settings.count(&Setting::COLLECT_SET_LIMIT),
            _ => None,
        };
        if let Some(limit) = limit.and_then(|limit| usize::try_from(limit).ok()) {
            bound.limit_collected(limit);
        }
        Ok(bound)
    }

    fn table_function(&mut self, function: &Function, call: &Call, span: Span) -> Result<Expr> {
        if !self.place.table_functions {
            let message = format!(
                "the table function {} cannot be used in {}",
                function.name, self.place.name
            );
            return Err(invalid(message, span));
        }
        let place = Place { name: "another table function", table_functions: false, ..self.place };
        let args = self.outside_lambdas(place, |this| this.arguments(function, &call.args))?;
        let array = Expr::call(function.name, args, self.binder.semantics).at(span)?;
        let Type::Array(item) = array.ty().clone() else {
            return Err(invalid(format!("{} needs an array", function.name), span));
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

    pub fn arguments(&mut self, function: &Function, written: &[ast::Expr]) -> Result<Vec<Expr>> {
        let mut args = Vec::with_capacity(written.len());
        for arg in written {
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

/// The function that a call names, if the call has a form that suits it.
pub(super) fn function(call: &Call, span: Span) -> Result<&'static Function> {
    if WINDOW_FUNCTIONS.contains(&call.name.name.as_str()) {
        return Err(invalid(format!("{} needs an OVER clause", call.name), span));
    }
    let function = Function::named(&call.name.name)
        .at(call.name.span)
        .map_err(|error| Error { code: Code::UndefinedFunction, ..error })?;
    if call.star && function.name != "COUNT" {
        return Err(invalid(format!("{} does not take *", function.name), span));
    }
    if function.kind != Kind::Aggregate && (call.distinct || call.filter.is_some()) {
        return Err(invalid(
            format!("DISTINCT and FILTER are for aggregates, and {} is not one", function.name),
            span,
        ));
    }
    Ok(function)
}
