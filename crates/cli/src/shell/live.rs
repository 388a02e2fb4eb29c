//! A table that is drawn again, in the same place, as its rows change.

use std::collections::BTreeMap;
use std::io::Write;
use std::time::Instant;

use freshet_data::{Datum, Field, Packer, unpack};
use freshet_formats::TextWriter;

use super::screen::TICK;
use crate::failure::Result;
use crate::output::{self, Table};
use crate::terminal::count;

/// The header, its rule, the count and the cursor.
const OTHER_LINES: usize = 4;

pub struct LiveTable {
    fields: Vec<Field>,
    key: Vec<usize>,
    /// Packed rows by their packed keys, which sort as their values do.
    rows: BTreeMap<Vec<u8>, Vec<u8>>,
    most_rows: usize,
    lines_drawn: usize,
    drawn_at: Option<Instant>,
    has_changed: bool,
}

impl LiveTable {
    pub fn new(fields: &[Field], key: Vec<usize>, height: usize) -> Self {
        Self {
            fields: fields.to_vec(),
            key,
            rows: BTreeMap::new(),
            most_rows: height.saturating_sub(OTHER_LINES),
            lines_drawn: 0,
            drawn_at: None,
            has_changed: true,
        }
    }

    pub fn apply(&mut self, row: &[Datum<'_>], deleted: bool) {
        let (mut key, mut packed) = (Vec::new(), Vec::new());
        Packer::key(&mut key).extend(self.key.iter().map(|&column| row[column]));
        if deleted {
            self.rows.remove(&key);
        } else {
            Packer::row(&mut packed).extend(row.iter().copied());
            self.rows.insert(key, packed);
        }
        self.has_changed = true;
    }

    pub fn draw(&mut self) -> Result<()> {
        if self.has_changed && self.drawn_at.is_none_or(|last| last.elapsed() >= TICK) {
            self.draw_with("; Ctrl-C stops")?;
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<()> {
        self.draw_with("")?;
        output::print(&mut b"\n".to_vec())
    }

    fn draw_with(&mut self, advice: &str) -> Result<()> {
        let writers: Vec<_> = self.fields.iter().map(|field| TextWriter::new(&field.ty)).collect();
        let (mut table, mut cell) = (Table::new(&self.fields), Vec::new());
        for row in self.rows.values().take(self.most_rows) {
            for (datum, writer) in unpack(row).zip(&writers) {
                cell.clear();
                writer.write(datum, &mut cell);
                table.cell(&String::from_utf8_lossy(if datum.is_null() { b"NULL" } else { &cell }));
            }
        }
        // Lines are cut at the edge instead of wrapped, so that they can be counted.
        let (mut out, shown) = (b"\x1b[?7l".to_vec(), self.rows.len().min(self.most_rows));
        if self.lines_drawn > 0 {
            write!(out, "\r\x1b[{}A\x1b[J", self.lines_drawn)?;
        }
        table.drain(&mut out);
        let part =
            if shown < self.rows.len() { format!("the first {shown} of ") } else { "".into() };
        write!(out, "({part}{}{advice})\n\x1b[?7h", count(self.rows.len() as u64, "row"))?;
        self.lines_drawn = shown + OTHER_LINES - 1;
        (self.drawn_at, self.has_changed) = (Some(Instant::now()), false);
        output::print(&mut out)
    }
}
