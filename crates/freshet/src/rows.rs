//! A stream or table as SQL: something to select from, and where its keys and values are.
//!
//! In every generated query the input is called `L`, and a join's other input `R`.

use std::fmt::Display;

use freshet_data::Field;

use crate::value::Shape;

pub(crate) const KEY: &str = "ROWKEY";
pub(crate) const VALUE: &str = "ROWVAL";

#[derive(Clone)]
pub(crate) struct Rows {
    /// A relation's name, or a query in parentheses.
    pub from: String,
    pub key: Part,
    pub value: Part,
}

/// The columns of a key or value.
#[derive(Clone)]
pub(crate) struct Part {
    /// With none, it is NULL.
    pub columns: Vec<String>,
    /// The fields that the columns fill, or `None` if one column holds it whole.
    pub fields: Option<Vec<String>>,
    /// A function that gives it its Rust type.
    pub through: Option<String>,
}

impl Part {
    pub fn whole(column: &str) -> Self {
        Self { columns: vec![column.to_owned()], fields: None, through: None }
    }

    /// A column for each field, under the field's name.
    pub fn spread(fields: &[Field]) -> Self {
        let names: Vec<_> = fields.iter().map(|field| name(&field.name)).collect();
        Self { columns: names.clone(), fields: Some(names), through: None }
    }

    pub fn key(shape: &Shape) -> Self {
        let columns = if shape.is_unit { Vec::new() } else { vec![KEY.to_owned()] };
        Self { columns, fields: None, through: None }
    }

    pub fn of(&self, side: &str) -> String {
        let plain = match (&self.fields, &self.columns[..]) {
            (_, []) => "CAST(NULL AS BYTES)".to_owned(),
            (None, [column, ..]) => format!("{side}.{column}"),
            (Some(fields), columns) => {
                let pairs = fields.iter().zip(columns);
                format!("STRUCT({})", list(pairs.map(|(f, c)| format!("{f} := {side}.{c}"))))
            }
        };
        self.through.as_ref().map_or(plain.clone(), |function| format!("{function}({plain})"))
    }

    /// What each column holds, if `whole` is the key or value.
    pub fn split(&self, whole: &str) -> Vec<String> {
        match &self.fields {
            Some(fields) => fields.iter().map(|field| format!("{whole}->{field}")).collect(),
            None => self.columns.iter().map(|_| whole.to_owned()).collect(),
        }
    }

    /// Select items that put `whole` in these columns.
    pub fn filled(&self, whole: &str) -> Vec<String> {
        let pairs = self.split(whole).into_iter().zip(&self.columns);
        pairs.map(|(expr, column)| format!("{expr} AS {column}")).collect()
    }

    /// Select items that pass these columns on, so that a key is still known to be one.
    pub fn kept(&self) -> Vec<String> {
        self.columns.iter().map(|column| format!("L.{column} AS {column}")).collect()
    }

    /// A join's condition: these columns of `R` hold `whole`.
    pub fn equals(&self, whole: &str) -> String {
        let pairs = self.split(whole).into_iter().zip(&self.columns);
        let all: Vec<_> = pairs.map(|(expr, column)| format!("{expr} = R.{column}")).collect();
        all.join(" AND ")
    }
}

impl Rows {
    pub fn key(&self) -> String {
        self.key.of("L")
    }

    pub fn value(&self) -> String {
        self.value.of("L")
    }

    pub fn select(&self, items: impl IntoIterator<Item = String>, rest: &str) -> String {
        format!("SELECT {} FROM {} L {rest}", list(items), self.from)
    }

    pub fn query(&self, key: Part, mut items: Vec<String>, value: &str, rest: &str) -> Self {
        items.push(format!("{value} AS {VALUE}"));
        Self { from: format!("({})", self.select(items, rest)), key, value: Part::whole(VALUE) }
    }

    pub fn rekeyed(&self, key: &str, value: &str, rest: &str) -> Self {
        self.query(Part::whole(KEY), vec![format!("{key} AS {KEY}")], value, rest)
    }

    pub fn with_value(&self, value: &str, rest: &str) -> Self {
        self.query(self.key.clone(), self.key.kept(), value, rest)
    }

    /// The same keys and values, of the rows that `rest` leaves.
    pub fn filtered(&self, rest: &str) -> Self {
        self.keeping_value(self.key.clone(), self.key.kept(), rest)
    }

    /// The same values, with a key in one column.
    pub fn with_key(&self, key: &str) -> Self {
        self.keeping_value(Part::whole(KEY), vec![format!("{key} AS {KEY}")], "")
    }

    /// The value's columns are numbered, so that no field's name can be a key's.
    fn keeping_value(&self, key: Part, mut items: Vec<String>, rest: &str) -> Self {
        let mut value = self.value.clone();
        for (number, column) in (1..).zip(&mut value.columns) {
            let old = std::mem::replace(column, format!("{VALUE}_{number}"));
            items.push(format!("L.{old} AS {column}"));
        }
        Self { from: format!("({})", self.select(items, rest)), key, value }
    }

    /// Select items that put the value in `columns`.
    pub fn value_into(&self, columns: &Part) -> Vec<String> {
        if self.value.through.is_some() || self.value.fields != columns.fields {
            return columns.filled(&self.value());
        }
        let pairs = self.value.columns.iter().zip(&columns.columns);
        pairs.map(|(own, column)| format!("L.{own} AS {column}")).collect()
    }

    /// The value of an outer join's `side`, which is NULL where no row matched.
    pub fn value_if_matched(&self, side: &str) -> String {
        if self.value.fields.is_none() {
            return self.value.of(side);
        }
        let key = self.key.columns.first().map_or(KEY, String::as_str);
        format!("CASE WHEN {side}.{key} IS NOT NULL THEN {} END", self.value.of(side))
    }
}

pub(crate) fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Keeps a program's text from naming a variable.
pub(crate) fn verbatim(text: &str) -> String {
    text.replace("${", "$${")
}

pub(crate) fn name(text: &str) -> String {
    format!("`{}`", verbatim(text).replace('`', "``"))
}

pub(crate) fn string(text: &str) -> String {
    format!("'{}'", verbatim(text).replace('\'', "''"))
}
