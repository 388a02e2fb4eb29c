//! Writes a row of cells, without a line ending.

use freshet_data::{Datum, Field, Type};

use crate::scalar::write_scalar;
use crate::{DecimalSeparator, EncodeError, Encoded, Encoder, Encoding, Format, TextWriter};

pub struct RowEncoder {
    delimiter: Box<[u8]>,
    /// For each byte, whether a cell that holds it needs quotes.
    special: [bool; 256],
    /// A writer for each column, if time values are to be text.
    writers: Option<Vec<TextWriter>>,
    /// Whether it is for a spreadsheet.
    is_csv: bool,
    decimal_comma: bool,
    /// Whether no number or time value can need quotes.
    plain_numbers: bool,
    /// Whether a lone NULL is a null key.
    bare_key: bool,
    /// Whether an empty string is written as NULL is, unless it comes first.
    lossy: bool,
    cell: Vec<u8>,
}

impl RowEncoder {
    pub fn new(encoding: &Encoding, iso_times: bool) -> Self {
        let is_csv = encoding.format == Format::Csv;
        let writers = encoding.fields.iter().map(|field| TextWriter::new(&field.ty));
        let decimal_comma = encoding.decimal_separator == Some(DecimalSeparator::Comma);
        let delimiter: Box<[u8]> =
            encoding.delimiter.unwrap_or(',').to_string().into_bytes().into();
        // Part of a longer delimiter may cause needless quotes, which change no value.
        let is_special = |byte| {
            [delimiter[0], b'"', b'\n', b'\r'].contains(&byte) || is_csv && b",;\t".contains(&byte)
        };
        Self {
            special: std::array::from_fn(|byte| is_special(byte as u8)),
            plain_numbers: !decimal_comma && ",;|\t ".contains(encoding.delimiter.unwrap_or(',')),
            delimiter,
            writers: (is_csv || iso_times).then(|| writers.collect()),
            is_csv,
            decimal_comma,
            bare_key: encoding.is_key && encoding.is_bare(),
            lossy: encoding.lossy,
            cell: Vec::new(),
        }
    }

    fn write_row(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) {
        for (index, &datum) in row.iter().enumerate() {
            match *self.delimiter {
                _ if index == 0 => {}
                [byte] => out.push(byte),
                _ => out.extend_from_slice(&self.delimiter),
            }
            if datum.is_null() {
                continue;
            }
            let start = out.len();
            match (&self.writers, datum) {
                (None, _) => write_scalar(datum, out),
                (Some(_), Datum::Str(text)) if self.is_csv && is_formula(text) => {
                    out.push(b'\'');
                    write_scalar(datum, out);
                }
                (Some(writers), _) => writers[index].write(datum, out),
            }
            let is_number = matches!(datum, Datum::Double(_) | Datum::Decimal(_));
            if self.decimal_comma && is_number {
                out[start..].iter_mut().filter(|byte| **byte == b'.').for_each(|byte| *byte = b',');
            }
            let is_plain = self.plain_numbers && (is_number || matches!(datum, Datum::Int(_)));
            // Commons CSV quotes a record's first field unless it starts with a letter or a digit.
            let starts_oddly = index == 0
                && !self.is_csv
                && !out.get(start).is_some_and(u8::is_ascii_alphanumeric);
            if starts_oddly || !is_plain && self.needs_quotes(&out[start..], index == 0) {
                self.quote(start, out);
            }
        }
    }

    /// The rule of Commons CSV, which ksqlDB writes with. A CSV file also quotes what another
    /// country's spreadsheet would split on, since the piece after it could be a formula.
    #[inline]
    fn needs_quotes(&self, cell: &[u8], is_first: bool) -> bool {
        let (Some(&first), Some(&last)) = (cell.first(), cell.last()) else {
            return is_first || !self.lossy;
        };
        first <= b'#' || last <= b' ' || cell.iter().any(|&byte| self.special[usize::from(byte)])
    }

    fn quote(&mut self, start: usize, out: &mut Vec<u8>) {
        self.cell.clear();
        self.cell.extend(out.drain(start..));
        for piece in self.cell.split(|&byte| byte == b'"') {
            out.push(b'"');
            out.extend_from_slice(piece);
            out.push(b'"');
        }
    }
}

impl Encoder for RowEncoder {
    fn encode(&mut self, row: &[Datum<'_>], out: &mut Vec<u8>) -> Result<Encoded, EncodeError> {
        match row {
            [Datum::Null] if self.bare_key => return Ok(Encoded::Null),
            _ => self.write_row(row, out),
        }
        Ok(Encoded::Written)
    }
}

/// Whether a spreadsheet would compute `text`. A signed number is only a number.
fn is_formula(text: &str) -> bool {
    let is_number = |rest: &str| rest.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.');
    let trimmed = text.trim_start();
    text.starts_with(['\t', '\r'])
        || trimmed.starts_with(['=', '@'])
        || trimmed.strip_prefix(['+', '-']).is_some_and(|rest| !is_number(rest))
}

/// The names of the columns, with a line ending.
pub fn header_line(encoding: &Encoding) -> Vec<u8> {
    let names: Vec<_> = encoding.fields.iter().map(|field| Datum::Str(&field.name)).collect();
    let fields = vec![Field::new("", Type::String); names.len()];
    let mut line = Vec::new();
    RowEncoder::new(&Encoding { fields, ..encoding.clone() }, true).write_row(&names, &mut line);
    line.push(b'\n');
    line
}
