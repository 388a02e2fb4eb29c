//! `USING` and `NATURAL`: joins by the names of columns.

use freshet_expr::{Expr, TypeError};
use freshet_plan::JoinKind;

use super::build::shifted;
use super::key::Equality;
use super::rows::Rows;
use super::scope::{Class, Named};
use crate::Result;
use crate::ast::{self, Ident, JoinConstraint};

/// The pairs of columns that a join equates by name.
pub(super) fn namesakes(
    join: &ast::Join,
    left: &Rows,
    right: &Rows,
) -> Result<Vec<(String, Equality)>> {
    let names = match &join.constraint {
        JoinConstraint::Using(names) => names.clone(),
        JoinConstraint::Natural => {
            let listed = left.scope.visible(None).filter(|column| column.class != Class::Pseudo);
            let shared = listed.filter(|column| right.scope.has(&column.name));
            shared
                .map(|column| Ident {
                    name: column.name.clone(),
                    quoted: true,
                    span: join.kind.span,
                })
                .collect()
        }
        JoinConstraint::On(_) | JoinConstraint::None => Vec::new(),
    };
    let pair = |name: Ident| {
        let of_right = shifted(right.scope.resolve(None, &name)?.expr(), left.width());
        let equality = Equality { left: left.scope.resolve(None, &name)?.expr(), right: of_right };
        Ok((name.name, equality))
    };
    names.into_iter().map(pair).collect()
}

/// Gives each pair's name to the value of whichever side has a row.
pub(super) fn merge(
    rows: &mut Rows,
    pairs: Vec<(String, Equality)>,
    kind: JoinKind,
) -> Result<(), TypeError> {
    for (name, Equality { left, right }) in pairs {
        let either = match kind {
            JoinKind::Full => Expr::coalesce(vec![left, right])?,
            JoinKind::Right => right,
            _ => left,
        };
        let mut column = either.clone();
        let index = rows.compute([&mut column])[0];
        for part in rows.key.iter_mut().flat_map(|key| &mut key.parts) {
            if part.value == either && column != either {
                part.equal.push(column.clone());
                part.stand_ins.push(column.clone());
            }
        }
        rows.scope.merge(Named {
            source: None,
            name,
            class: Class::Merged,
            index,
            ty: column.ty().clone(),
        });
    }
    Ok(())
}
