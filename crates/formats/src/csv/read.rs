//! Reads a row's cells as columns.

use freshet_data::{Field, Packer, Type};

use super::Header;
use super::cells::{Cell, Dialect};
use crate::codec::push_invalid;
use crate::habits::means_null;
use crate::json::CellDecoder;
use crate::scalar::{NOT_UTF8, Rules, Why};
use crate::{DecodeError, Decoder, Encoding};

pub struct RowDecoder {
    dialect: Dialect,
    /// How many cells a row has.
    width: usize,
    columns: Vec<Column>,
    values: Values,
    cells: Vec<Cell>,
    unquoted: Vec<u8>,
}

struct Column {
    field: Field,
    cell: usize,
    nested: Option<CellDecoder>,
}

/// Reads the text of cells.
struct Values {
    rules: Rules,
    has_header: bool,
    scratch: Vec<u8>,
}

impl RowDecoder {
    /// Without a header, the cells are the columns in their order.
    pub fn new(
        encoding: &Encoding,
        header: Option<&Header>,
        wanted: &[usize],
        rules: Rules,
    ) -> Self {
        let (has_header, positional) =
            (header.is_some(), Header::positional(encoding.fields.len()));
        let header = header.unwrap_or(&positional);
        let column = |&index: &usize| {
            let field = encoding.fields[index].clone();
            let nested = field.ty.is_nested().then(|| CellDecoder::new(&field));
            Column { field, cell: header.cells[index], nested }
        };
        Self {
            dialect: Dialect::new(encoding.delimiter, rules.habits.is_some()),
            width: header.width,
            columns: wanted.iter().map(column).collect(),
            values: Values { rules, has_header, scratch: Vec::new() },
            cells: Vec::new(),
            unquoted: Vec::new(),
        }
    }

    fn split(&mut self, bytes: &[u8]) -> Result<(), String> {
        let length = self.dialect.split(bytes, &mut self.cells)?;
        if !self.values.rules.lossy && !bytes[length..].trim_ascii().is_empty() {
            return Err("the record has more than one line".into());
        }
        let (found, expected) = (self.cells.len(), self.width);
        let Values { rules, has_header, .. } = self.values;
        // Spreadsheets pad rows with empty cells.
        let is_padded = |rest: &[Cell]| rest.iter().all(|cell| cell.range.is_empty());
        match found {
            _ if found == expected => Ok(()),
            _ if rules.habits.is_some() && self.cells.get(expected..).is_some_and(is_padded) => {
                Ok(())
            }
            _ if has_header => {
                Err(format!("the row has {found} cells, but the header has {expected}"))
            }
            1 => Err(format!(
                "the record has 1 field, but {expected} are declared; check VALUE_DELIMITER"
            )),
            _ => Err(format!("the record has {found} fields, but {expected} are declared")),
        }
    }
}

impl Decoder for RowDecoder {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        self.split(bytes).map_err(DecodeError::Malformed)?;
        // Checking the row once is quicker than checking each of its cells.
        let row = freshet_data::utf8(bytes);
        for column in &mut self.columns {
            let cell = &self.cells[column.cell];
            let content = cell.content(bytes, &mut self.unquoted);
            let read = match row {
                Some(row) if content.len() == cell.range.len() => Ok(&row[cell.range.clone()]),
                _ => str::from_utf8(content).map_err(|_| NOT_UTF8),
            }
            .and_then(|text| self.values.read(text, cell.quoted, column, out));
            if let Err(why) = read {
                push_invalid(&column.field, content, why, out);
            }
        }
        Ok(())
    }
}

impl Values {
    #[inline]
    fn read(
        &mut self,
        text: &str,
        quoted: bool,
        column: &mut Column,
        out: &mut Packer<'_>,
    ) -> Result<(), Why> {
        let ty = &column.field.ty;
        let is_text = matches!(ty, Type::String | Type::Bytes);
        let keeps_spaces = self.rules.habits.is_none() || quoted && *ty == Type::String;
        let text = if keeps_spaces { text } else { text.trim() };
        let can_be_empty = quoted && is_text && !self.rules.lossy && !self.has_header;
        match &mut column.nested {
            _ if text.is_empty() && !can_be_empty => out.null(),
            Some(_) if means_null(text) => out.null(),
            Some(nested) => nested.read(text, out)?,
            None => self.rules.read(text, ty, &mut self.scratch, out)?,
        }
        Ok(())
    }
}
