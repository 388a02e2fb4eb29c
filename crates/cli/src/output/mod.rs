//! Standard output: results as tables, JSON or CSV.

mod table;

use std::io::{self, IsTerminal, Write};

use freshet_data::{Datum, Field, Type};
use freshet_formats::{self as formats, Encoder, Encoding, JsonWriter, Spelling, TextWriter};
pub use table::Table;

use crate::failure::{Failure, Result};
use crate::terminal::{self, count};

/// The column that tells a table's deleted rows from its new ones.
const DELETED: &str = "_deleted";
const BUFFER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    #[default]
    Table,
    /// One object a line
    Json,
    /// A header, then one row a line
    Csv,
}

/// Names the result that follows. A program that reads rows never gets it.
pub fn heading(format: Format, name: &str) -> Result<()> {
    let name = terminal::printable(name);
    if format == Format::Table {
        return print(&mut format!("{name}\n").into_bytes());
    }
    terminal::say(&name);
    Ok(())
}

/// Prints one result, in bounded memory.
pub struct Printer {
    layout: Layout,
    marks_deletions: bool,
    rows: u64,
    out: Vec<u8>,
}

enum Layout {
    Table { table: Table, writers: Vec<TextWriter> },
    Json(JsonWriter),
    Csv(Box<dyn Encoder>),
}

impl Printer {
    /// With `marks_deletions`, each row has one more column.
    pub fn new(format: Format, fields: &[Field], marks_deletions: bool) -> Result<Self> {
        let mut fields = fields.to_vec();
        fields.extend(marks_deletions.then(|| Field::new(DELETED, Type::Boolean)));
        let mut out = Vec::new();
        let layout = match format {
            Format::Table => Layout::Table {
                table: Table::new(&fields),
                writers: fields.iter().map(|field| TextWriter::new(&field.ty)).collect(),
            },
            Format::Json => {
                Layout::Json(JsonWriter::new(&Type::Struct(fields), Spelling::Readable))
            }
            Format::Csv => {
                let encoding = Encoding::value(formats::Format::Csv, fields);
                out = formats::file_header(&encoding).map_err(Failure::failed)?;
                Layout::Csv(formats::encoder(&encoding, None).map_err(Failure::failed)?)
            }
        };
        Ok(Self { layout, marks_deletions, rows: 0, out })
    }

    /// Takes each row with whether it was deleted.
    pub fn rows<'a>(
        &mut self,
        rows: impl Iterator<Item = (impl Iterator<Item = Datum<'a>>, bool)>,
    ) -> Result<()> {
        let (mut row, mut cell) = (Vec::new(), Vec::new());
        for (datums, deleted) in rows {
            row.clear();
            row.extend(datums);
            row.extend(self.marks_deletions.then_some(Datum::Bool(deleted)));
            self.row(&row, &mut cell)?;
        }
        Ok(())
    }

    fn row(&mut self, row: &[Datum<'_>], cell: &mut Vec<u8>) -> Result<()> {
        self.rows += 1;
        match &mut self.layout {
            Layout::Table { table, writers } => {
                for (&datum, writer) in row.iter().zip(writers) {
                    match datum {
                        Datum::Null => table.cell("NULL"),
                        Datum::Str(text) => table.cell(text),
                        _ => {
                            cell.clear();
                            writer.write(datum, cell);
                            table.cell(str::from_utf8(cell).expect("values are written as UTF-8"));
                        }
                    }
                }
                if table.is_full() {
                    table.drain(&mut self.out);
                }
            }
            Layout::Json(writer) => {
                writer.write_row(row.iter().copied(), &mut self.out);
                self.out.push(b'\n');
            }
            Layout::Csv(encoder) => {
                encoder.encode(row, &mut self.out).map_err(Failure::failed)?;
                self.out.push(b'\n');
            }
        }
        if self.out.len() >= BUFFER_BYTES { print(&mut self.out) } else { Ok(()) }
    }

    /// Prints all rows so far.
    pub fn flush(&mut self) -> Result<()> {
        if let Layout::Table { table, .. } = &mut self.layout {
            table.drain(&mut self.out);
        }
        print(&mut self.out)
    }

    /// Ends a table with the number of its rows, which `more` qualifies.
    pub fn finish(mut self, more: bool) -> Result<()> {
        if let Layout::Table { table, .. } = &mut self.layout {
            table.drain(&mut self.out);
            let first = if more { "the first " } else { "" };
            writeln!(self.out, "({first}{})\n", count(self.rows, "row"))?;
        }
        print(&mut self.out)
    }
}

/// Writes `out` and empties it.
pub fn print(out: &mut Vec<u8>) -> Result<()> {
    if out.is_empty() {
        return Ok(());
    }
    let mut stdout = io::stdout().lock();
    // On a terminal, the progress line stays away until the rows are out.
    let _stderr = stdout.is_terminal().then(|| {
        let stderr = io::stderr().lock();
        terminal::clear_line();
        stderr
    });
    stdout.write_all(out)?;
    out.clear();
    Ok(stdout.flush()?)
}
