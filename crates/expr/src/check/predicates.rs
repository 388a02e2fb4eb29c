//! Comparisons, IN and LIKE.

use freshet_data::Type;

use super::coerce::{common_type, unify_list};
use crate::{Comparison, Expr, Op, Semantics, TypeError};

impl Expr {
    pub fn compare(
        comparison: Comparison,
        left: Expr,
        right: Expr,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        if semantics == Semantics::Ksqldb && [left.ty(), right.ty()].contains(&&Type::Null) {
            return Err(TypeError::new("a comparison with NULL is never true")
                .hint("Use IS NULL or IS NOT NULL."));
        }
        let operands = comparable(left, right)?;
        let ty = operands[0].ty();
        let is_ordering = !matches!(comparison, Comparison::Eq | Comparison::NotEq);
        if is_ordering && ty.contains(&|ty| matches!(ty, Type::Map(..))) {
            return Err(TypeError::new(format!("values of {ty} have no order")));
        }
        Ok(Self::new(Op::Compare(comparison), operands, Type::Boolean).two_valued(semantics))
    }

    /// `left IS NOT DISTINCT FROM right`.
    pub fn not_distinct(left: Expr, right: Expr) -> Result<Self, TypeError> {
        Ok(Self::new(Op::NotDistinct, comparable(left, right)?, Type::Boolean))
    }

    pub fn between(self, low: Expr, high: Expr, semantics: Semantics) -> Result<Self, TypeError> {
        // Two comparisons are what an optimizer understands, but they evaluate the value twice.
        if self.contains(&|part| part.is_volatile_call() || *part.ty() == Type::Boolean) {
            let operands = Self::unify(vec![self, low, high])?;
            return Ok(Self::new(Op::Between, operands, Type::Boolean).two_valued(semantics));
        }
        Ok(Self::all(vec![
            Self::compare(Comparison::GtEq, self.clone(), low, semantics)?,
            Self::compare(Comparison::LtEq, self, high, semantics)?,
        ]))
    }

    /// `self IN (items)`.
    pub fn in_list(self, items: Vec<Expr>, semantics: Semantics) -> Result<Self, TypeError> {
        let (operands, _) = unify_list([self].into_iter().chain(items).collect())?;
        Ok(Self::new(Op::In, operands, Type::Boolean).two_valued(semantics))
    }

    pub fn like(
        self,
        pattern: Expr,
        escape: Option<char>,
        semantics: Semantics,
    ) -> Result<Self, TypeError> {
        let operands = [self, pattern].into_iter().map(|operand| match operand.ty() {
            Type::String | Type::Null => Ok(operand.converted(&Type::String)?.required(semantics)),
            other => Err(TypeError::new(format!("LIKE needs a STRING, not {other}"))),
        });
        let op = Op::Like { escape, across_lines: semantics == Semantics::Standard };
        Ok(Self::new(op, operands.collect::<Result<_, _>>()?, Type::Boolean))
    }

    fn two_valued(self, semantics: Semantics) -> Self {
        match semantics {
            Semantics::Standard => self,
            Semantics::Ksqldb => self.test(Op::IsTrue),
        }
    }
}

fn comparable(left: Expr, right: Expr) -> Result<Vec<Expr>, TypeError> {
    let Some(ty) = common_type(left.ty(), right.ty()) else {
        return Err(TypeError::new(format!("cannot compare {} with {}", left.ty(), right.ty()))
            .hint("Convert one side with CAST."));
    };
    Ok(vec![left.converted(&ty)?, right.converted(&ty)?])
}
