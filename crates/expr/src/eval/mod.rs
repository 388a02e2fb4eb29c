//! Expressions compiled to trees of closures, each specialized for its types and constants.

mod arithmetic;
mod call;
mod cast;
mod compare;
mod like;
mod logic;
mod nested;
mod text;

use freshet_data::{Datum, Value};

pub(crate) use arithmetic::{fit_decimal, fit_integer};
pub(crate) use call::Lazy;
pub(crate) use cast::{decimal_to_double, double_to_decimal, parse_boolean};
pub use text::write_text;

use crate::{Context, EvalError, Expr, Op, Outcome};

/// An expression that is ready to run.
pub struct Compiled(Node);

impl Compiled {
    pub fn new(expr: &Expr) -> Self {
        Self::verbatim(&expr.clone().folded())
    }

    /// Compiles without folding.
    pub(crate) fn verbatim(expr: &Expr) -> Self {
        Self(Node::new(expr))
    }

    #[inline]
    pub fn eval<'a>(&'a self, row: &[Datum<'a>], cx: &'a Context) -> Outcome<'a> {
        self.0.eval(&Env { row, cx, frame: None })
    }

    /// Whether a predicate is TRUE.
    #[inline]
    pub fn holds<'a>(&'a self, row: &[Datum<'a>], cx: &'a Context) -> Result<bool, EvalError> {
        Ok(matches!(self.eval(row, cx)?, Datum::Bool(true)))
    }
}

#[derive(Clone, Copy)]
struct Env<'a, 'r> {
    row: &'r [Datum<'a>],
    cx: &'a Context,
    frame: Option<&'r Frame<'a, 'r>>,
}

/// The arguments of a lambda that is being applied.
struct Frame<'a, 'r> {
    first: usize,
    values: &'r [Datum<'a>],
    outer: Option<&'r Frame<'a, 'r>>,
}

/// Leaves are read in place, without a call.
enum Node {
    Column(usize),
    Plain(Datum<'static>),
    Text(Box<str>),
    Code(Box<dyn Code>),
}

/// A closure cannot return what it borrows from its own captures, so those are passed to it.
trait Code: Send {
    fn eval<'a>(&'a self, env: &Env<'a, '_>) -> Outcome<'a>;
}

impl<S: Send, F: for<'a> Fn(&'a S, &Env<'a, '_>) -> Outcome<'a> + Send> Code for (S, F) {
    fn eval<'a>(&'a self, env: &Env<'a, '_>) -> Outcome<'a> {
        self.1(&self.0, env)
    }
}

fn code<S: Send + 'static>(
    state: S,
    eval: impl for<'a> Fn(&'a S, &Env<'a, '_>) -> Outcome<'a> + Send + 'static,
) -> Node {
    Node::Code(Box::new((state, eval)))
}

fn nodes(exprs: &[Expr]) -> Box<[Node]> {
    exprs.iter().map(Node::new).collect()
}

impl Node {
    fn new(expr: &Expr) -> Self {
        let args = &expr.args[..];
        match &expr.op {
            Op::Column(index) => Self::Column(*index),
            Op::Literal(value) => Self::literal(value),
            Op::Unit(milliseconds) => Self::Plain(Datum::Int(*milliseconds)),
            Op::Variable(number) => call::variable(*number),
            Op::Lambda { .. } => Self::new(&args[0]),
            Op::Call { name, .. } => call::call(name, expr),
            Op::Script(script) => {
                call::prepared(nodes(args), false, crate::script::prepare(script, expr))
            }
            Op::And => logic::junction(args, false),
            Op::Or => logic::junction(args, true),
            Op::Not => {
                logic::unary(&args[0], |x| x.bool().map_or(Datum::Null, |x| Datum::Bool(!x)))
            }
            Op::IsNull => logic::unary(&args[0], |x| Datum::Bool(x.is_null())),
            Op::IsTrue => logic::unary(&args[0], |x| Datum::Bool(x.bool() == Some(true))),
            Op::Required => logic::required(&args[0]),
            Op::Try => logic::attempt(&args[0]),
            Op::Coalesce => logic::coalesce(args),
            Op::Case => logic::case(args),
            Op::CaseOf => logic::case_of(args),
            Op::Compare(comparison) => compare::compare(*comparison, &args[0], &args[1]),
            Op::NotDistinct => compare::not_distinct(args),
            Op::Between => compare::between(args),
            Op::In => compare::in_list(&args[0], &args[1..]),
            Op::Arithmetic(op, overflow) => arithmetic::binary(*op, *overflow, args, expr.ty()),
            Op::Negate(overflow) => arithmetic::negate(*overflow, &args[0]),
            Op::Concat => text::concat(args, expr.ty()),
            Op::Like { escape, across_lines } => like::like(args, *escape, *across_lines),
            Op::Cast(conversion) => cast::cast(&args[0], expr.ty(), *conversion),
            Op::Array | Op::Struct => nested::list(args),
            Op::Map => nested::map(args),
            Op::Item => nested::item(args),
            Op::Lookup => nested::lookup(args),
            Op::Field(index) => nested::field(&args[0], *index),
        }
    }

    fn literal(value: &Value) -> Self {
        match value.datum() {
            Datum::Str(text) => Self::Text(text.into()),
            other => match detached(other) {
                Some(plain) => Self::Plain(plain),
                None => code(value.clone(), |value, _| Ok(value.datum())),
            },
        }
    }

    #[inline(always)]
    fn eval<'a>(&'a self, env: &Env<'a, '_>) -> Outcome<'a> {
        match self {
            Self::Column(index) => Ok(env.row[*index]),
            Self::Plain(datum) => Ok(*datum),
            Self::Text(text) => Ok(Datum::Str(text)),
            Self::Code(code) => code.eval(env),
        }
    }
}

/// The same value, if it borrows nothing.
#[inline]
pub(crate) fn detached(datum: Datum<'_>) -> Option<Datum<'static>> {
    match datum {
        Datum::Null => Some(Datum::Null),
        Datum::Bool(value) => Some(Datum::Bool(value)),
        Datum::Int(value) => Some(Datum::Int(value)),
        Datum::Double(value) => Some(Datum::Double(value)),
        _ => None,
    }
}
