//! The `SELECT` list: stars, and the names of its columns.

use freshet_data::Type;
use freshet_expr::Expr;

use super::expr::ExprBinder;
use super::key::Part;
use super::names::{Namer, is_reserved};
use super::scope::{Class, Named};
use super::{Located, Purpose, Target, invalid};
use crate::ast::{self, ExprKind, Ident, SelectItem};
use crate::{Result, Span};

/// A column of a query's result.
#[derive(Clone, Debug)]
pub(super) struct Item {
    pub name: String,
    pub expr: Expr,
    pub span: Span,
    /// An alias has given it another name than its own.
    pub renamed: bool,
}

impl ExprBinder<'_> {
    /// `partitioning` is the key that `PARTITION BY` gave the rows, if the query has one.
    pub fn items(
        &mut self,
        written: &[SelectItem],
        partitioning: Option<&[Part]>,
        namer: &mut Namer,
    ) -> Result<Vec<Item>> {
        let mut items = Vec::new();
        for item in written {
            match item {
                SelectItem::Expr { expr, alias } => {
                    items.push(self.item(expr, alias.as_ref(), namer)?)
                }
                SelectItem::Wildcard(star) => {
                    let columns = self.star(star.value.as_ref(), star.span, partitioning, namer)?;
                    let item = |(name, expr)| Item { name, expr, span: star.span, renamed: false };
                    items.extend(columns.into_iter().map(item));
                }
                SelectItem::StructWildcard(written) => {
                    let (base, span) = (self.bind(written)?, written.span);
                    let Type::Struct(fields) = base.ty() else {
                        return Err(invalid(
                            format!("->* needs a struct, not {}", base.ty()),
                            span,
                        ));
                    };
                    for field in fields {
                        let expr = base.clone().field(&field.name).at(span)?;
                        items.push(Item { name: field.name.clone(), expr, span, renamed: false });
                    }
                }
            }
        }
        Ok(items)
    }

    fn item(
        &mut self,
        written: &ast::Expr,
        alias: Option<&Ident>,
        namer: &mut Namer,
    ) -> Result<Item> {
        let expr = self.bind(written)?;
        let name = match (alias, &written.kind) {
            (Some(alias), _) => alias.name.clone(),
            (None, ExprKind::Column { name, .. }) if self.binder.nested => name.name.clone(),
            (None, _) => namer.name(written, self.scope),
        };
        let writes_records = self.binder.purpose.writes_records() && !self.binder.nested;
        let span = alias.map_or(written.span, |alias| written.span.to(alias.span));
        let own = matches!(&written.kind, ExprKind::Column { name: own, .. } if own.name == name);
        if is_reserved(&name) && (writes_records || alias.is_some() && !own) {
            return Err(invalid(format!("the column name {name} is reserved"), span)
                .hint("Give the column another name with AS."));
        }
        Ok(Item { name, expr, span, renamed: alias.is_some() && !own })
    }

    fn star(
        &self,
        source: Option<&Ident>,
        span: Span,
        partitioning: Option<&[Part]>,
        namer: &mut Namer,
    ) -> Result<Vec<(String, Expr)>> {
        let (scope, purpose) = (self.scope, self.binder.purpose);
        source.map(|source| scope.check_source(source)).transpose()?;
        if scope.sources().is_empty() {
            return Err(invalid("* needs a FROM clause", span));
        }
        let in_source = |column: &Named| {
            source.is_none_or(|source| column.source.as_ref() == Some(&source.name))
        };
        let nested = self.binder.nested;
        let name =
            |column: &Named| if nested { column.name.clone() } else { scope.star_name(column) };
        let as_ksqldb =
            self.binder.ksqldb() && !nested && purpose != Purpose::Persistent(Target::View);
        let listed = |column: &&Named| match column.class {
            Class::Merged => true,
            _ if column.source.is_none() => {
                as_ksqldb && partitioning.is_none() && !self.place.aggregates
            }
            // ksqlDB lets them slip in when it re-keys a join.
            Class::Pseudo => as_ksqldb && scope.is_join() && partitioning.is_some(),
            Class::WindowBound => nested || scope.is_join() || !purpose.writes_records(),
            Class::Key | Class::Value | Class::Header => true,
        };
        let mut columns: Vec<_> = scope.visible(source).filter(listed).collect();
        columns.sort_by_key(|column| column.source.is_some());

        let mut found = Vec::new();
        if let Some(parts) = partitioning {
            // The new key comes first, and each source's old key last among its columns.
            for part in parts {
                match part.value.as_column().and_then(|index| scope.at(index)) {
                    Some(column) if in_source(column) => found.push((name(column), column.expr())),
                    None if source.is_none() => {
                        found.push((namer.or_numbered(part.name.as_deref()), part.value.clone()))
                    }
                    _ => {}
                }
            }
            columns.retain(|column| {
                parts.iter().all(|part| part.value.as_column() != Some(column.index))
            });
            for of_source in columns.chunk_by_mut(|a, b| a.source == b.source) {
                of_source.sort_by_key(|column| column.class == Class::Key);
            }
        }
        found.extend(columns.into_iter().map(|column| (name(column), column.expr())));
        Ok(found)
    }
}
