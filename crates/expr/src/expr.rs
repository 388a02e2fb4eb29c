//! Typed expressions, as plain data.

use std::sync::Arc;

use freshet_data::{Datum, Type, Value};
use serde::{Deserialize, Serialize};

use crate::Script;

/// Whose rules apply where ksqlDB and standard SQL differ. Constructors settle the difference by
/// their choice of operators, so evaluation never asks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Semantics {
    #[default]
    Standard,
    Ksqldb,
}

/// An operator applied to arguments. The constructors see to it that their types suit it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Expr {
    pub op: Op,
    pub args: Vec<Expr>,
    ty: Type,
}

/// Unless it says otherwise, an operator gives NULL for a NULL argument.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Op {
    Column(usize),
    Literal(Value),
    /// A bare unit of time among a call's arguments, in milliseconds.
    Unit(i64),
    /// The parameter with this number of the nearest enclosing lambda that has one.
    Variable(usize),
    /// A call's argument whose parameters are numbered from `first`. It has its body's type.
    Lambda {
        first: usize,
        types: Vec<Type>,
    },
    Call {
        name: String,
        overload: usize,
    },
    /// A call to a function in JavaScript.
    Script(Arc<Script>),
    /// Three-valued, over any number of arguments, from left to right until the result is known.
    And,
    Or,
    Not,
    IsNull,
    /// FALSE for NULL.
    IsTrue,
    /// Its argument, which fails if that is NULL.
    Required,
    /// NULL if its argument fails. The error is noted in the context.
    Try,
    /// The first argument that is not NULL.
    Coalesce,
    /// Conditions and results in turn, then the result if no condition holds.
    Case,
    /// A value, then as `Case` with values that it may equal in place of the conditions.
    CaseOf,
    /// Of two arguments of one type.
    Compare(Comparison),
    /// Equality under which NULL equals NULL and nothing else.
    NotDistinct,
    /// A value and its inclusive bounds.
    Between,
    /// Whether the first argument equals one of the others, in three-valued logic.
    In,
    Arithmetic(Arithmetic, Overflow),
    Negate(Overflow),
    Concat,
    Like {
        escape: Option<char>,
        across_lines: bool,
    },
    Cast(Conversion),
    Array,
    /// Keys and values in turn.
    Map,
    Struct,
    /// An array's item by its place from 1, or from the end if that is negative.
    Item,
    /// A map's value by its key.
    Lookup,
    Field(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Comparison {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
}

impl Comparison {
    /// The comparison that holds with the arguments swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    /// Truncates integers and rounds decimals.
    Divide,
    /// Division of decimals that fails rather than round.
    DivideExactly,
    Remainder,
}

/// What becomes of an integer that is too large for its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Overflow {
    Fail,
    Wrap,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Conversion {
    /// A value that the target type cannot hold fails.
    Checked,
    /// As Java converts: integers wrap, doubles saturate, unknown text is FALSE, and the text of
    /// a time has no fraction.
    Java,
}

impl Expr {
    pub(crate) fn new(op: Op, args: Vec<Expr>, ty: Type) -> Self {
        Self { op, args, ty }
    }

    pub fn column(index: usize, ty: Type) -> Self {
        Self::new(Op::Column(index), Vec::new(), ty)
    }

    /// `value` must be of type `ty`.
    pub fn literal(value: impl Into<Value>, ty: Type) -> Self {
        Self::new(Op::Literal(value.into()), Vec::new(), ty)
    }

    pub fn null(ty: Type) -> Self {
        Self::literal(Datum::Null, ty)
    }

    pub fn boolean(value: bool) -> Self {
        Self::literal(Datum::Bool(value), Type::Boolean)
    }

    pub fn bigint(value: i64) -> Self {
        Self::literal(Datum::Int(value), Type::BigInt)
    }

    pub fn string(value: &str) -> Self {
        Self::literal(Datum::Str(value), Type::String)
    }

    pub fn variable(number: usize, ty: Type) -> Self {
        Self::new(Op::Variable(number), Vec::new(), ty)
    }

    /// `first` is the number of parameters that the enclosing lambdas have between them, and
    /// `types` come from [`lambda_parameters`](crate::Function::lambda_parameters).
    pub fn lambda(first: usize, types: Vec<Type>, body: Expr) -> Self {
        let ty = body.ty.clone();
        Self::new(Op::Lambda { first, types }, vec![body], ty)
    }

    pub fn ty(&self) -> &Type {
        &self.ty
    }

    pub fn as_column(&self) -> Option<usize> {
        if let Op::Column(index) = self.op { Some(index) } else { None }
    }

    /// The value of a literal or unit.
    pub fn constant(&self) -> Option<Datum<'_>> {
        match &self.op {
            Op::Literal(value) => Some(value.datum()),
            Op::Unit(milliseconds) => Some(Datum::Int(*milliseconds)),
            _ => None,
        }
    }

    /// Whether this expression, or one inside it, satisfies `test`.
    pub fn contains(&self, test: &dyn Fn(&Expr) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.contains(test))
    }

    /// Calls `visit` with each use of a column.
    pub fn visit_columns(&self, visit: &mut dyn FnMut(usize)) {
        if let Op::Column(index) = self.op {
            visit(index);
        }
        self.args.iter().for_each(|arg| arg.visit_columns(visit));
    }

    pub fn remap_columns(&mut self, remap: &mut dyn FnMut(usize) -> usize) {
        if let Op::Column(index) = &mut self.op {
            *index = remap(*index);
        }
        self.args.iter_mut().for_each(|arg| arg.remap_columns(remap));
    }

    /// Replaces each column by the expression at its index, which must have its type.
    pub fn substitute(&mut self, columns: &[Expr]) {
        match self.op {
            Op::Column(index) => *self = columns[index].clone(),
            _ => self.args.iter_mut().for_each(|arg| arg.substitute(columns)),
        }
    }

    /// Reads the first variables from these columns.
    pub fn place_variables(&mut self, columns: std::ops::Range<usize>) {
        match self.op {
            Op::Variable(number) if number < columns.len() => {
                self.op = Op::Column(columns.start + number);
            }
            _ => self.args.iter_mut().for_each(|arg| arg.place_variables(columns.clone())),
        }
    }

    /// Whether the value depends on the row alone, and neither on the clock nor on chance.
    pub fn is_deterministic(&self) -> bool {
        !self.contains(&Self::is_volatile_call)
    }

    pub(crate) fn is_volatile_call(&self) -> bool {
        self.overload().is_some_and(|overload| overload.volatile)
    }

    /// A function that this calls, and that the process has not registered with the same types.
    pub fn missing_function(&self) -> Option<&str> {
        match &self.op {
            Op::Call { name, .. } if crate::Custom::lacks(name, &self.args, &self.ty) => Some(name),
            Op::Script(script) if !cfg!(feature = "javascript") => Some(&script.name),
            _ => self.args.iter().find_map(Self::missing_function),
        }
    }

    /// False only if evaluation succeeds on every row whose values are within the limits of size.
    pub fn can_fail(&self) -> bool {
        let itself = match self.op {
            Op::Try => return false,
            Op::Call { .. } | Op::Script(_) | Op::Required => true,
            Op::Arithmetic(..) | Op::Negate(_) => self.ty != Type::Double,
            Op::Cast(_) => !crate::check::is_widening(self.args[0].ty(), &self.ty),
            _ => false,
        };
        itself || self.args.iter().any(Self::can_fail)
    }

    /// The predicates that must all be TRUE for this one to be.
    pub fn conjuncts(mut self) -> Vec<Expr> {
        match self.op {
            Op::And => self.args.into_iter().flat_map(Self::conjuncts).collect(),
            Op::IsTrue => self.args.remove(0).conjuncts(),
            _ if self.constant() == Some(Datum::Bool(true)) => Vec::new(),
            _ => vec![self],
        }
    }
}
