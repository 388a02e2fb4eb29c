//! Reads a row's cells as columns.

use freshet_data::{Field, Packer, Type};

use super::Header;
use super::cells::{Cell, Dialect};
use super::numbers::Numbers;
use super::times;
use crate::codec::push_invalid;
use crate::json::CellDecoder;
use crate::scalar::{NOT_BOOLEAN, NOT_UTF8, Rules, Why};
use crate::{DateOrder, DecodeError, Decoder, Encoding};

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
    /// How a CSV file spells things. `DELIMITED` has one spelling only.
    habits: Option<(Numbers, Option<DateOrder>)>,
    plain_number: String,
    scratch: Vec<u8>,
}

impl RowDecoder {
    pub fn delimited(encoding: &Encoding, wanted: &[usize]) -> Self {
        Self::new(encoding, &Header::positional(encoding.fields.len()), wanted, false)
    }

    pub fn csv(encoding: &Encoding, header: &Header, wanted: &[usize]) -> Self {
        Self::new(encoding, header, wanted, true)
    }

    fn new(encoding: &Encoding, header: &Header, wanted: &[usize], csv: bool) -> Self {
        let column = |&index: &usize| {
            let field = encoding.fields[index].clone();
            let nested = field.ty.is_nested().then(|| CellDecoder::new(&field));
            Column { field, cell: header.cells[index], nested }
        };
        Self {
            dialect: Dialect::new(encoding.delimiter, csv),
            width: header.width,
            columns: wanted.iter().map(column).collect(),
            values: Values {
                rules: Rules::of(encoding),
                habits: csv.then(|| (Numbers::of(encoding), encoding.date_order)),
                plain_number: String::new(),
                scratch: Vec::new(),
            },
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
        match self.values.habits {
            _ if found == expected => Ok(()),
            None if found == 1 => Err(format!(
                "the record has 1 field, but {expected} are declared; check VALUE_DELIMITER"
            )),
            None => Err(format!("the record has {found} fields, but {expected} are declared")),
            // Spreadsheets pad rows with empty cells.
            Some(_)
                if found > expected
                    && self.cells[expected..].iter().all(|c| c.range.is_empty()) =>
            {
                Ok(())
            }
            Some(_) => Err(format!("the row has {found} cells, but the header has {expected}")),
        }
    }
}

impl Decoder for RowDecoder {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        self.split(bytes).map_err(DecodeError::Malformed)?;
        // Checking the row once is quicker than checking each of its cells.
        let row = freshet_data::ascii(bytes).or_else(|| str::from_utf8(bytes).ok());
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
        let Some((numbers, date_order)) = self.habits else {
            let can_be_empty =
                quoted && !self.rules.lossy && matches!(ty, Type::String | Type::Bytes);
            if text.is_empty() && !can_be_empty {
                out.null();
                return Ok(());
            }
            return self.rules.read(text, ty, &mut self.scratch, out);
        };
        let is_string = matches!(ty, Type::String);
        let text = if quoted && is_string { text } else { text.trim() };
        match ty {
            _ if text.is_empty() => out.null(),
            Type::String => out.str(text),
            Type::Bytes => self.rules.read(text, ty, &mut self.scratch, out)?,
            _ if means_null(text) => out.null(),
            Type::Boolean => out.bool(boolean(text).ok_or(NOT_BOOLEAN)?),
            Type::Date | Type::Time | Type::Timestamp => {
                out.int(times::read(text, ty, date_order)?)
            }
            _ => match &mut column.nested {
                Some(nested) => nested.read(text, out)?,
                None => {
                    let mut plain = numbers.plain(text, &mut self.plain_number)?;
                    if matches!(ty, Type::Int | Type::BigInt) && plain.ends_with('0') {
                        plain = plain.trim_end_matches('0').strip_suffix('.').unwrap_or(plain);
                    }
                    self.rules.read(plain, ty, &mut self.scratch, out)?;
                }
            },
        }
        Ok(())
    }
}

/// What exports write for a missing value. In a `STRING` column these are text.
#[inline]
pub fn means_null(text: &str) -> bool {
    !text.starts_with(|first: char| first.is_ascii_digit())
        && is_one_of(text, &["null", "none", "na", "n/a", "#n/a", "\\n"])
}

fn boolean(text: &str) -> Option<bool> {
    let yes = is_one_of(text, &["true", "t", "yes", "y", "on", "1"]);
    (yes || is_one_of(text, &["false", "f", "no", "n", "off", "0"])).then_some(yes)
}

pub fn is_one_of(text: &str, words: &[&str]) -> bool {
    words.iter().any(|word| word.eq_ignore_ascii_case(text))
}
