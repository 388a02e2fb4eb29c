//! Constant folding.

use freshet_data::{Datum, Value};

use crate::{Compiled, Context, EvalError, Expr, Op};

impl Expr {
    /// The same expression with its constant parts evaluated. A part that fails is left in place,
    /// to fail on the rows that reach it.
    pub fn folded(mut self) -> Self {
        self.args = self.args.into_iter().map(Self::folded).collect();
        match self.op {
            Op::Column(_) | Op::Literal(_) | Op::Unit(_) | Op::Variable(_) | Op::Lambda { .. } => {
                self
            }
            Op::And | Op::Or => self.without_settled_operands(),
            _ if self.args.iter().any(|arg| arg.constant().is_none()) => self,
            _ if self.is_volatile_call() => self,
            _ => {
                let cx = Context::default();
                match Compiled::verbatim(&self).eval(&[], &cx) {
                    Ok(value) if !cx.has_notes() => Self::literal(value, self.ty().clone()),
                    _ => self,
                }
            }
        }
    }

    /// The value of an expression that reads no column.
    pub fn evaluate(&self, cx: &Context) -> Result<Value, EvalError> {
        Compiled::verbatim(self).eval(&[], cx).map(Value::from)
    }

    fn without_settled_operands(mut self) -> Self {
        let neutral = self.op == Op::And;
        self.args.retain(|arg| arg.constant() != Some(Datum::Bool(neutral)));
        let deciding = |arg: &Expr| arg.constant() == Some(Datum::Bool(!neutral));
        if let Some(at) = self.args.iter().position(deciding) {
            self.args.truncate(at + 1);
            if !self.can_fail() {
                return Self::boolean(!neutral);
            }
        }
        Self::junction(self.op, self.args)
    }
}
