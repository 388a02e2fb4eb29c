//! The expressions of `WINDOW CUSTOM`.

use freshet_data::Type;
use freshet_expr::Expr;
use freshet_plan::{CustomWindows, Millis};

use super::expr::ExprBinder;
use super::names::ROWTIME;
use super::scope::Scope;
use super::{Binder, Located, invalid};
use crate::{Result, ast};

const BOUNDS: [&str; 4] = ["FIRST_START", "FIRST_END", "SECOND_START", "SECOND_END"];

impl Binder<'_> {
    pub(super) fn custom_windows(
        &self,
        longest: Millis,
        assign: &ast::Expr,
        merge: Option<&ast::Expr>,
        scope: &Scope,
    ) -> Result<CustomWindows> {
        let windows = self.over_times(assign, "ASSIGN", &[ROWTIME], scope)?;
        let is_window = |ty: &Type| {
            matches!(ty, Type::Struct(bounds)
                if bounds.len() == 2 && bounds.iter().all(|bound| bound.ty == Type::BigInt))
        };
        if !matches!(windows.ty(), Type::Array(item) if is_window(item)) {
            return Err(invalid(
                format!("ASSIGN cannot have the type {}", windows.ty()),
                assign.span,
            )
            .hint("Give an ARRAY of STRUCTs, each with a start and an end as BIGINT."));
        }
        let merge = merge.map(|merge| {
            let condition = self.over_times(merge, "MERGE WHEN", &BOUNDS, &Scope::default())?;
            condition.predicate("MERGE WHEN", self.semantics).at(merge.span)
        });
        Ok(CustomWindows { longest, assign: windows, merge: merge.transpose()? })
    }

    fn over_times(
        &self,
        written: &ast::Expr,
        clause: &'static str,
        times: &[&str],
        scope: &Scope,
    ) -> Result<Expr> {
        let mut binder = ExprBinder::new(self, scope, clause);
        binder.variables = times.iter().map(|&name| (name.to_owned(), Type::BigInt)).collect();
        binder.bind(written)
    }
}
