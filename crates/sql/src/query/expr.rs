//! From an expression's syntax to a typed expression over a row.

use freshet_data::{Datum, Type};
use freshet_expr::{AggregateCall, Arithmetic, Comparison, Expr, Semantics, TypeError};

use super::group::PANE_COLUMNS;
use super::interval::{date_arithmetic, is_interval};
use super::names::{ROWTIME, WINDOW_BOUNDS};
use super::over::WindowCall;
use super::scope::Scope;
use super::subquery::Subquery;
use super::{Binder, Located, build, invalid};
use crate::ast::{self, BinaryOp, ExprKind, Ident, Literal, UnaryOp};
use crate::{Result, Setting, Span};

/// Columns from this index on are not in the row yet: each stands for a [`Deferred`].
pub(super) const FIRST_DEFERRED: usize = 1 << 30;

/// A value that an operator has to add to the row before the expression that uses it can run.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Deferred {
    Aggregate(AggregateCall),
    /// An index into [`WINDOW_BOUNDS`].
    WindowBound(usize),
    /// An index into [`PANE_COLUMNS`].
    Pane(usize),
    /// An item of this array.
    Unnest(Expr),
    Subquery(Box<Subquery>),
    Over(Box<WindowCall>),
    /// An operator has put it in this column.
    Placed(usize),
}

impl Deferred {
    /// What it reads of the row that grouping gives.
    pub fn exprs_mut(&mut self) -> Vec<&mut Expr> {
        match self {
            Self::Unnest(array) => vec![array],
            Self::Subquery(subquery) => {
                subquery.arguments.iter_mut().chain(&mut subquery.operands).collect()
            }
            Self::Over(call) => call.exprs_mut(),
            Self::Aggregate(_) | Self::WindowBound(_) | Self::Pane(_) | Self::Placed(_) => {
                Vec::new()
            }
        }
    }
}

/// What may be deferred at a place in a query.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Place {
    /// As messages name it.
    pub name: &'static str,
    pub aggregates: bool,
    pub window_bounds: bool,
    pub panes: bool,
    pub table_functions: bool,
    pub window_functions: bool,
    pub subqueries: bool,
}

pub(super) struct ExprBinder<'a> {
    pub binder: &'a Binder<'a>,
    pub scope: &'a Scope,
    pub place: Place,
    pub deferred: Vec<Deferred>,
    /// The parameters of the enclosing lambdas, outermost first.
    pub variables: Vec<(String, Type)>,
}

impl<'a> ExprBinder<'a> {
    /// For a clause that sees the row and nothing else.
    pub fn new(binder: &'a Binder<'a>, scope: &'a Scope, clause: &'static str) -> Self {
        let place = Place { name: clause, ..Place::default() };
        Self { binder, scope, place, deferred: Vec::new(), variables: Vec::new() }
    }

    pub fn bind(&mut self, expr: &ast::Expr) -> Result<Expr> {
        // Each arm is a call, to keep this frame small: it is on the stack once for each level.
        let span = expr.span;
        match &expr.kind {
            ExprKind::Literal(literal) => bind_literal(literal, span),
            ExprKind::Parameter(number, argument) => {
                crate::parameters::bind(*number, argument.as_deref(), span)
            }
            ExprKind::Column { qualifier, name } => self.column(qualifier.as_ref(), name),
            ExprKind::Binary { op, left, right } if is_interval(left) || is_interval(right) => {
                self.with_interval(*op, left, right, span)
            }
            ExprKind::Binary { op, left, right } => self.binary(*op, left, right, span),
            ExprKind::Call(call) => self.call(call, span),
            ExprKind::Case { operand, branches, otherwise } => {
                self.case(operand.as_deref(), branches, otherwise.as_deref(), span)
            }
            ExprKind::Lambda { .. } => {
                Err(invalid("a lambda can only be a function's argument", span))
            }
            ExprKind::InSubquery { .. }
            | ExprKind::Quantified { .. }
            | ExprKind::Exists(_)
            | ExprKind::Subquery(_) => self.subquery(expr),
            _ => {
                let operands = self.operands(&expr.children(), compares(expr))?;
                self.operator(expr, operands)
            }
        }
    }

    /// Binds with other rules for what may be deferred.
    pub fn within<T>(&mut self, place: Place, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.place, place);
        let result = bind(self);
        self.place = outer;
        result
    }

    pub fn defer(&mut self, value: Deferred, ty: Type) -> Expr {
        let known = self.deferred.iter().position(|known| *known == value);
        let index = known.unwrap_or(self.deferred.len());
        if known.is_none() {
            self.deferred.push(value);
        }
        Expr::column(FIRST_DEFERRED + index, ty)
    }

    /// Where operands are `compared` and one is a time in milliseconds, so are text and other times.
    fn operands(&mut self, written: &[&ast::Expr], compared: bool) -> Result<Vec<Expr>> {
        let mut operands = Vec::with_capacity(written.len());
        for operand in written {
            operands.push(self.bind(operand)?);
        }
        if compared && written.iter().any(|operand| is_time_column(operand)) {
            for (operand, written) in operands.iter_mut().zip(written) {
                if let Some(Datum::Str(_)) = operand.constant() {
                    let time = operand.clone().coerce(&Type::Timestamp).at(written.span)?;
                    *operand = Expr::literal(time.constant().unwrap_or(Datum::Null), Type::BigInt);
                }
            }
            let in_millis = operands.iter().any(|operand| *operand.ty() == Type::BigInt);
            for operand in operands.iter_mut().filter(|_| in_millis) {
                if matches!(operand.ty(), Type::Timestamp | Type::Date) {
                    *operand = build::millis(operand.clone()).expect("it is a time");
                }
            }
        }
        Ok(operands)
    }

    fn column(&mut self, qualifier: Option<&Ident>, name: &Ident) -> Result<Expr> {
        let variable = self.variables.iter().rposition(|(known, _)| *known == name.name);
        if let Some(number) = variable.filter(|_| qualifier.is_none()) {
            return Ok(Expr::variable(number, self.variables[number].1.clone()));
        }
        let of_window = self.place.window_bounds && WINDOW_BOUNDS.contains(&name.name.as_str());
        if !(self.scope.claims(qualifier, name) || of_window && qualifier.is_none()) {
            if let Some(found) =
                self.binder.enclosing.and_then(|query| query.resolve(qualifier, name))
            {
                return found;
            }
            if let Some(clock) = ast::Expr::clock(name).filter(|_| qualifier.is_none()) {
                return self.bind(&clock);
            }
        }
        qualifier.map(|source| self.scope.check_source(source)).transpose()?;
        let bound = WINDOW_BOUNDS.iter().position(|bound| *bound == name.name);
        if let Some(bound) = bound.filter(|_| self.place.window_bounds) {
            return Ok(self.defer(Deferred::WindowBound(bound), Type::BigInt));
        }
        let pane = PANE_COLUMNS.iter().position(|(column, _)| *column == name.name);
        if let Some(pane) = pane.filter(|_| self.place.panes) {
            return Ok(self.defer(Deferred::Pane(pane), PANE_COLUMNS[pane].1.clone()));
        }
        let column = self.scope.resolve(qualifier, name).map_err(|error| match pane {
            Some(_) => error.hint("It belongs to the results of EMIT EVERY and EMIT ON WATERMARK."),
            None => error,
        })?;
        Ok(column.expr())
    }

    pub fn binary(
        &mut self,
        op: BinaryOp,
        left: &ast::Expr,
        right: &ast::Expr,
        span: Span,
    ) -> Result<Expr> {
        let operands = self.operands(&[left, right], comparison(op).is_some())?;
        apply_binary(op, operands, self.binder.semantics).at(span)
    }

    fn case(
        &mut self,
        operand: Option<&ast::Expr>,
        branches: &[(ast::Expr, ast::Expr)],
        otherwise: Option<&ast::Expr>,
        span: Span,
    ) -> Result<Expr> {
        // A table function would multiply the row whether or not its branch is taken.
        let name = if self.place.table_functions { "CASE" } else { self.place.name };
        self.within(Place { name, table_functions: false, ..self.place }, |this| {
            let operand = operand.map(|operand| this.bind(operand)).transpose()?;
            let mut bound = Vec::new();
            for (when, then) in branches {
                bound.push((this.bind(when)?, this.bind(then)?));
            }
            let otherwise = otherwise.map(|otherwise| this.bind(otherwise)).transpose()?;
            Expr::case(operand, bound, otherwise, this.binder.semantics).at(span)
        })
    }

    /// Applies an operator to its children, which are already bound.
    fn operator(&self, expr: &ast::Expr, operands: Vec<Expr>) -> Result<Expr> {
        let (span, semantics) = (expr.span, self.binder.semantics);
        let nested = match self.binder.settings.flag(&Setting::NESTED_ERROR_SET_NULL) {
            Some(false) => Semantics::Standard,
            _ => semantics,
        };
        let mut rest = operands.into_iter();
        let mut next = || rest.next().expect("there is an operand for each child");
        let (result, negated) = match &expr.kind {
            ExprKind::Field { field, .. } => return next().field(&field.name).at(field.span),
            ExprKind::Cast { ty, .. } => return self.cast(next(), ty, span),
            ExprKind::Subscript { .. } => (next().subscript(next()), false),
            ExprKind::Unary { op: UnaryOp::Not, .. } => (Ok(next()), true),
            ExprKind::Unary { op: UnaryOp::Minus, .. } => (next().negate(semantics), false),
            ExprKind::Unary { op: UnaryOp::Plus, .. } => {
                let operand = next();
                (operand.clone().negate(semantics).map(|_| operand), false)
            }
            ExprKind::And(_) => (Expr::and(rest.collect(), semantics), false),
            ExprKind::Or(_) => (Expr::or(rest.collect(), semantics), false),
            ExprKind::IsNull { negated, .. } => (Ok(next().is_null()), *negated),
            ExprKind::IsBoolean { value, negated, .. } => {
                let operand = if *value { Ok(next()) } else { next().not(Semantics::Standard) };
                (operand.and_then(Expr::is_true), *negated)
            }
            ExprKind::IsDistinctFrom { negated, .. } => {
                (Expr::not_distinct(next(), next()), !negated)
            }
            ExprKind::Between { negated, .. } => {
                (next().between(next(), next(), semantics), *negated)
            }
            ExprKind::InList { negated, .. } => {
                (next().in_list(rest.collect(), semantics), *negated)
            }
            ExprKind::Like { escape, ignore_case, negated, .. } => {
                let mut next = || match ignore_case {
                    true => Expr::call("LCASE", vec![next()], semantics).at(span),
                    false => Ok(next()),
                };
                (next()?.like(next()?, *escape, semantics), *negated)
            }
            ExprKind::Array(_) => (Expr::array(rest.collect(), nested), false),
            ExprKind::Map(entries) => {
                (Expr::map(entries.iter().map(|_| (next(), next())).collect(), nested), false)
            }
            ExprKind::Struct(fields) => {
                let names = fields.iter().map(|(name, _)| name.name.clone());
                (Expr::structure(names.zip(rest).collect(), nested), false)
            }
            ExprKind::Row(_) => {
                return Err(invalid("a list in parentheses is not a value", span)
                    .hint("Use STRUCT(…) or ARRAY[…]."));
            }
            ExprKind::Extract { field, .. } => {
                let args = vec![Expr::string(&field.name.to_lowercase()), next()];
                (Expr::call("DATE_PART", args, semantics), false)
            }
            ExprKind::AtTimeZone { .. } => {
                let args = vec![next(), Expr::string("UTC"), next()];
                (Expr::call("CONVERT_TZ", args, semantics), false)
            }
            ExprKind::Interval(_) => {
                return Err(invalid(
                    "an INTERVAL can only be added to a time, or subtracted from one",
                    span,
                ));
            }
            _ => unreachable!("`bind` takes the others itself"),
        };
        result.and_then(|result| if negated { result.not(semantics) } else { Ok(result) }).at(span)
    }

    fn cast(&self, operand: Expr, ty: &ast::DataType, span: Span) -> Result<Expr> {
        let ty = self.binder.catalog.resolve_type(ty)?;
        let cast = operand.cast(&ty, self.binder.semantics).at(span)?;
        if ty == Type::String
            && self.binder.settings.flag(&Setting::CAST_PRESERVES_NULLS) == Some(false)
        {
            return Expr::coalesce(vec![cast, Expr::string("null")]).at(span);
        }
        Ok(cast)
    }
}

fn bind_literal(literal: &Literal, span: Span) -> Result<Expr> {
    Ok(match literal {
        Literal::Null => Expr::null(Type::Null),
        Literal::Boolean(value) => Expr::boolean(*value),
        Literal::Integer(value) => Expr::number(&value.to_string()).at(span)?,
        Literal::Decimal(digits) => Expr::number(digits).at(span)?,
        Literal::Double(value) => Expr::literal(Datum::Double(*value), Type::Double),
        Literal::String(text) => Expr::string(text),
    })
}

fn apply_binary(
    op: BinaryOp,
    mut operands: Vec<Expr>,
    semantics: Semantics,
) -> Result<Expr, TypeError> {
    let (left, right) = (operands.remove(0), operands.remove(0));
    if let Some(comparison) = comparison(op) {
        return Expr::compare(comparison, left, right, semantics);
    }
    let arithmetic = match op {
        BinaryOp::Add => Arithmetic::Add,
        BinaryOp::Subtract => Arithmetic::Subtract,
        BinaryOp::Multiply => Arithmetic::Multiply,
        BinaryOp::Divide => Arithmetic::Divide,
        BinaryOp::Modulo => Arithmetic::Remainder,
        _ => return Expr::concat(left, right, semantics),
    };
    match date_arithmetic(arithmetic, &left, &right).filter(|_| semantics == Semantics::Standard) {
        Some(date) => Ok(date),
        None => Expr::arithmetic(arithmetic, left, right, semantics),
    }
}

pub(super) fn comparison(op: BinaryOp) -> Option<Comparison> {
    Some(match op {
        BinaryOp::Eq => Comparison::Eq,
        BinaryOp::NotEq => Comparison::NotEq,
        BinaryOp::Lt => Comparison::Lt,
        BinaryOp::LtEq => Comparison::LtEq,
        BinaryOp::Gt => Comparison::Gt,
        BinaryOp::GtEq => Comparison::GtEq,
        _ => return None,
    })
}

fn compares(expr: &ast::Expr) -> bool {
    matches!(
        expr.kind,
        ExprKind::Between { .. } | ExprKind::InList { .. } | ExprKind::IsDistinctFrom { .. }
    )
}

fn is_time_column(expr: &ast::Expr) -> bool {
    if let ExprKind::Binary { op: BinaryOp::Add | BinaryOp::Subtract, left, right } = &expr.kind {
        return matches!(right.kind, ExprKind::Interval(_)) && is_time_column(left);
    }
    let ExprKind::Column { name, .. } = &expr.kind else { return false };
    name.name == ROWTIME || WINDOW_BOUNDS.contains(&name.name.as_str())
}
