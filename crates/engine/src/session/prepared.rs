//! Statements with parameters, and inserts that are written later than they are planned.

use freshet_data::{Datum, Field, Type, Value};
use freshet_dataflow::Read;
use freshet_plan::{Kind, Relation, RelationId, Select};
use freshet_sql::ast::{self, Argument, ExprKind, Ident, Spanned, Statement};
use freshet_sql::{
    Catalog, Code, Insert, InsertedRow, Planner, StatementText, bind_select, parameters,
};

use super::Session;
use crate::runtime::Rows;
use crate::{Error, Result};

/// What is known of a statement before its parameters have values.
pub struct Prepared {
    pub statement: Statement,
    pub parameters: Vec<Type>,
    /// The columns of a query.
    pub fields: Option<Vec<Field>>,
    /// As [`Answer::may_delete`](super::Answer::may_delete).
    pub may_delete: bool,
    pub lookup: Option<Lookup>,
}

/// A pull query on one table, which is planned once for all values of its parameters.
pub struct Lookup {
    select: Select,
    table: Columns,
}

/// A relation's columns as they were when something was planned for them.
struct Columns(RelationId, Vec<Field>);

impl Columns {
    fn of(relation: RelationId, catalog: &Catalog) -> Option<Self> {
        Some(Self(relation, catalog.get(relation)?.relation.fields.clone()))
    }

    fn are_current(&self, catalog: &Catalog) -> bool {
        catalog.get(self.0).is_some_and(|entry| entry.relation.fields == self.1)
    }
}

/// Checked rows that are yet to be written.
#[derive(Default)]
pub struct Writes {
    inserts: Vec<Insert>,
    targets: Vec<Columns>,
    bytes: usize,
}

impl Writes {
    /// About how much memory the rows may take.
    const MOST_BYTES: usize = 1 << 30;

    /// Rows that have a value of the right type for each of the relation's fields.
    pub fn of(relation: &Relation, rows: Vec<InsertedRow>) -> Self {
        Self {
            bytes: rows.iter().flat_map(|row| &row.values).map(footprint).sum(),
            inserts: vec![Insert { relation: relation.id, rows }],
            targets: vec![Columns(relation.id, relation.fields.clone())],
        }
    }

    pub fn is_empty(&self) -> bool {
        self.inserts.is_empty()
    }
}

impl Session {
    /// Settles the type of each parameter: the `declared` one unless that is missing or
    /// [`Type::Null`], else the one that its place calls for, else `STRING`.
    pub fn prepare(&self, text: StatementText<'_>, declared: &[Type]) -> Result<Prepared> {
        let (mut types, mut counts_rows) = (declared.to_vec(), false);
        for mention in parameters::mentions(text.text) {
            types.resize(types.len().max(mention.index + 1), Type::Null);
            counts_rows |= mention.counts_rows;
            if mention.counts_rows && types[mention.index] == Type::Null {
                types[mention.index] = Type::BigInt;
            }
        }
        let parse = |types: &[Type]| {
            let unvalued = |ty: &Type| Argument { ty: ty.clone(), value: None };
            self.parse_prepared(text, &types.iter().map(unvalued).collect::<Vec<_>>())
        };
        if types.contains(&Type::Null) {
            self.infer(&parse(&types)?, &mut types)?;
            types.iter_mut().filter(|ty| **ty == Type::Null).for_each(|ty| *ty = Type::String);
        }
        let statement = parse(&types)?;
        let (mut fields, mut may_delete, mut lookup) = (None, false, None);
        if let Statement::Query(query) = &statement {
            let (settings, catalog) = (self.settings(), self.engine.catalog());
            let select = bind_select(query, &catalog, &settings)?.select;
            fields = Some(select.fields.clone());
            may_delete = select.push && select.plan.kind() == Kind::Table;
            let read = Read::of(&select.plan).filter(|_| !select.push && !counts_rows);
            let table = read.and_then(|read| Columns::of(read.relation, &catalog));
            lookup = table.map(|table| Lookup { select, table });
        }
        Ok(Prepared { statement, parameters: types, fields, may_delete, lookup })
    }

    fn infer(&self, statement: &Statement, types: &mut [Type]) -> Result<()> {
        if let Statement::InsertValues { target, columns, rows } = statement {
            let catalog = self.engine.catalog();
            let fields = inserted_fields(&catalog, target, columns)?;
            for (expr, field) in rows.iter().flat_map(|row| row.value.iter().zip(&fields)) {
                infer_inserted(expr, &field.ty, &catalog, types);
            }
            return Ok(());
        }
        if let Statement::Update { target, assignments, .. } = statement {
            let catalog = self.engine.catalog();
            let columns: Vec<_> = assignments.iter().map(|(column, _)| column.clone()).collect();
            for ((_, expr), field) in
                assignments.iter().zip(inserted_fields(&catalog, target, &columns)?)
            {
                infer_inserted(expr, &field.ty, &catalog, types);
            }
        }
        // ksqlDB's semantics refuse to compare with a value that has no type.
        let mut settings = self.settings();
        settings.unset("freshet.semantics")?;
        let select = self.plan("", |planner| {
            let planner = Planner { settings: &settings, ..planner };
            Ok(match statement {
                Statement::Query(query) => {
                    Some(bind_select(query, planner.catalog, &settings)?.select)
                }
                Statement::Update { target, assignments, filter } => {
                    Some(planner.modify(target, assignments, filter.as_ref())?.rows)
                }
                Statement::Delete { target, filter } => {
                    Some(planner.modify(target, &[], filter.as_ref())?.rows)
                }
                _ => None,
            })
        });
        // A fault is reported when the statement is bound with its final types.
        if let Ok(Some(mut select)) = select {
            parameters::infer(&mut select.plan, types);
        }
        // What a column is compared with may have more digits than the column.
        types.iter_mut().filter(|ty| ty.is_decimal()).for_each(|ty| *ty = Type::AnyDecimal);
        Ok(())
    }

    /// Forgets what `SET` and `DEFINE` have done.
    pub fn reset(&mut self) {
        (self.overrides, self.variables) = Default::default();
    }

    /// The rows for these values of the parameters, or `None` if the table has changed its columns
    /// or been dropped since the query was planned.
    pub fn look_up(&self, lookup: &Lookup, values: &[Value]) -> Result<Option<Rows>> {
        if !lookup.table.are_current(&self.engine.catalog()) {
            return Ok(None);
        }
        let mut select = lookup.select.clone();
        parameters::fill(&mut select.plan, values);
        Ok(Some(self.engine.runtime().select(&select)?))
    }

    /// The columns that `INSERT INTO target (columns)` takes values for.
    pub fn inserted_fields(&self, target: &Ident, columns: &[Ident]) -> Result<Vec<Field>> {
        self.plan("", |planner| Ok(planner.insert_values(target, columns, &[])?))?;
        inserted_fields(&self.engine.catalog(), target, columns)
    }

    /// Checks the rows of an `INSERT … VALUES`, and adds them to `writes`.
    pub fn stage(
        &self,
        writes: &mut Writes,
        target: &Ident,
        columns: &[Ident],
        rows: &[Spanned<Vec<ast::Expr>>],
    ) -> Result<()> {
        let insert = self.plan("", |planner| {
            let insert = planner.insert_values(target, columns, rows)?;
            if writes.targets.iter().all(|known| known.0 != insert.relation) {
                writes.targets.extend(Columns::of(insert.relation, planner.catalog));
            }
            Ok(insert)
        })?;
        let values = insert.rows.iter().flat_map(|row| &row.values);
        writes.bytes += values.map(footprint).sum::<usize>();
        if writes.bytes > Writes::MOST_BYTES {
            let message = format!("the uncommitted rows exceed {} MiB", Writes::MOST_BYTES >> 20);
            let error = freshet_sql::Error::new(Code::LimitExceeded, message);
            return Err(error.hint("Load them in several parts.").into());
        }
        match writes.inserts.last_mut().filter(|last| last.relation == insert.relation) {
            Some(last) => last.rows.extend(insert.rows),
            None => writes.inserts.push(insert),
        }
        Ok(())
    }

    /// Writes the rows, and waits until they are durable and any later query sees their effect.
    pub fn write(&self, writes: Writes) -> Result<()> {
        let runtime = self.engine.runtime();
        {
            let _unchanging = self.engine.changer();
            if !writes.targets.iter().all(|target| target.are_current(&self.engine.catalog())) {
                let message = "the rows' stream or table was changed before they were committed";
                return Err(Error::Failed(message.into()));
            }
            runtime.insert_all(writes.inserts)?;
        }
        Ok(runtime.commit_and_apply()?)
    }
}

fn footprint(value: &Value) -> usize {
    let length = match value.datum() {
        Datum::Str(text) => text.len(),
        Datum::Bytes(bytes) => bytes.len(),
        Datum::List(items) => items.as_bytes().len(),
        _ => 0,
    };
    2 * size_of::<Value>() + length
}

fn inserted_fields(catalog: &Catalog, target: &Ident, columns: &[Ident]) -> Result<Vec<Field>> {
    let fields = &catalog.relation(target)?.fields;
    // The only other name that can be inserted into is `ROWTIME`.
    let named = |column: &Ident| {
        let field = fields.iter().find(|field| field.name == column.name);
        field.cloned().unwrap_or_else(|| Field::new(&column.name, Type::BigInt))
    };
    Ok(if columns.is_empty() { fields.clone() } else { columns.iter().map(named).collect() })
}

/// Types the parameters of an inserted value that is to be a `wanted`.
fn infer_inserted(expr: &ast::Expr, wanted: &Type, catalog: &Catalog, types: &mut [Type]) {
    let mut within = |part, ty: &Type| infer_inserted(part, ty, catalog, types);
    match (&expr.kind, wanted) {
        (ExprKind::Parameter(number, _), _) => {
            let ty = &mut types[usize::from(*number) - 1];
            if *ty == Type::Null {
                *ty = wanted.clone();
            }
        }
        (ExprKind::Cast { operand, ty }, _) => {
            within(operand, &catalog.resolve_type(ty).unwrap_or(Type::Null));
        }
        (ExprKind::Array(items), Type::Array(item)) => items.iter().for_each(|x| within(x, item)),
        (ExprKind::Map(entries), Type::Map(key_type, value_type)) => {
            for (key, value) in entries {
                within(key, key_type);
                within(value, value_type);
            }
        }
        (ExprKind::Struct(given), Type::Struct(fields)) => {
            for (name, value) in given {
                let field = fields.iter().find(|field| field.name == name.name);
                within(value, field.map_or(&Type::Null, |field| &field.ty));
            }
        }
        (ExprKind::Unary { .. } | ExprKind::Binary { .. }, _) if wanted.is_numeric() => {
            expr.children().into_iter().for_each(|operand| within(operand, wanted));
        }
        _ => {}
    }
}
