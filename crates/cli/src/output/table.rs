//! Rows in aligned columns.
//!
//! The first rows are held back to measure the columns. After them rows are printed as they come,
//! and a column widens when it must: no value is ever cut.

use std::iter::repeat_n;

use freshet_data::Field;
use unicode_width::UnicodeWidthStr;

use crate::terminal::push_printable;

const MEASURED_ROWS: usize = 1000;
const MEASURED_BYTES: usize = 1 << 20;
/// A wider value sticks out, so that one outlier does not pad every other row.
const WIDEST: usize = 120;

pub struct Table {
    columns: Vec<Column>,
    /// The text of the cells that are not printed yet, row after row. The names come first.
    text: String,
    cells: Vec<Cell>,
    has_header: bool,
}

struct Column {
    width: usize,
    right_aligned: bool,
}

struct Cell {
    end: usize,
    width: usize,
}

impl Table {
    pub fn new(fields: &[Field]) -> Self {
        let column = |field: &Field| Column { width: 0, right_aligned: field.ty.is_numeric() };
        let columns = fields.iter().map(column).collect();
        let mut table = Self { columns, text: String::new(), cells: Vec::new(), has_header: false };
        fields.iter().for_each(|field| table.cell(&field.name));
        table
    }

    pub fn cell(&mut self, text: &str) {
        let start = self.text.len();
        push_printable(text, &mut self.text);
        let shown = &self.text[start..];
        let width = if shown.is_ascii() { shown.len() } else { shown.width() };
        let index = self.cells.len() % self.columns.len();
        self.columns[index].width = self.columns[index].width.max(width.min(WIDEST));
        self.cells.push(Cell { end: self.text.len(), width });
    }

    pub fn is_full(&self) -> bool {
        self.cells.len() >= MEASURED_ROWS * self.columns.len() || self.text.len() >= MEASURED_BYTES
    }

    pub fn drain(&mut self, out: &mut Vec<u8>) {
        let mut start = 0;
        for row in self.cells.chunks(self.columns.len().max(1)) {
            for (index, (cell, column)) in row.iter().zip(&self.columns).enumerate() {
                let padding = column.width.saturating_sub(cell.width);
                let before = if column.right_aligned { padding } else { 0 };
                out.extend(repeat_n(b' ', 1 + before));
                out.extend(&self.text.as_bytes()[start..cell.end]);
                if index + 1 < row.len() {
                    out.extend(repeat_n(b' ', 1 + padding - before));
                    out.push(b'|');
                }
                start = cell.end;
            }
            out.push(b'\n');
            if !std::mem::replace(&mut self.has_header, true) {
                let rules: Vec<_> = self.columns.iter().map(|c| "-".repeat(c.width + 2)).collect();
                out.extend(rules.join("+").as_bytes());
                out.push(b'\n');
            }
        }
        self.text.clear();
        self.cells.clear();
    }
}
