//! `COPY`, in Postgres's text and CSV formats.

use std::ops::Range;

use freshet_data::{Datum, Field, Value};
use freshet_sql::ast::{Argument, Expr, ExprKind, Ident, Spanned, Statement};
use pgwire::messages::PgWireFrontendMessage as Message;
use pgwire::messages::copy::{CopyDone, CopyInResponse, CopyOutResponse};

use super::connection::Connection;
use super::cursor::{Cursor, Layout};
use super::dialect;
use super::fault::{Fault, Result, state};
use super::text::{self, Writer};
use crate::Limits;

const END_MARK: &[u8] = b"\\.";
const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

pub struct Options {
    /// CSV's quote. The text format has escapes instead.
    quote: Option<u8>,
    delimiter: u8,
    null: String,
    header: bool,
}

impl Options {
    pub fn new(given: &[(String, Option<String>)]) -> Result<Self> {
        let is_csv = |(name, value): &(String, Option<String>)| {
            name == "csv" || name == "format" && value.as_deref().is_some_and(|v| v == "csv")
        };
        let mut options = match given.iter().any(is_csv) {
            true => Self { quote: Some(b'"'), delimiter: b',', null: "".into(), header: false },
            false => Self { quote: None, delimiter: b'\t', null: "\\N".into(), header: false },
        };
        for (name, value) in given {
            match (name.as_str(), value.as_deref().map(str::as_bytes)) {
                ("csv", None) | ("format", Some(b"csv" | b"text")) => {}
                ("header", None | Some(b"true" | b"on" | b"1")) => options.header = true,
                ("header", Some(b"false" | b"off" | b"0")) => options.header = false,
                ("delimiter", Some(&[byte])) if !b"\r\n\\\"".contains(&byte) => {
                    options.delimiter = byte;
                }
                ("quote", Some(&[byte])) if options.quote.is_some() => options.quote = Some(byte),
                ("null", Some(_)) => options.null = value.clone().unwrap_or_default(),
                ("encoding", Some(b"UTF8" | b"utf8" | b"UTF-8" | b"utf-8")) => {}
                _ => {
                    let value = value.as_deref().unwrap_or_default();
                    let hint = "COPY takes FORMAT text or csv, HEADER, DELIMITER, QUOTE and NULL.";
                    let option = format!("the option {name} {value}");
                    return Err(Fault::unsupported(option.trim_end()).hint(hint));
                }
            }
        }
        Ok(options)
    }

    pub fn write_row<'d, 'w>(
        &self,
        values: impl Iterator<Item = (Datum<'d>, &'w Writer)>,
        out: &mut Vec<u8>,
    ) {
        for (index, (datum, writer)) in values.enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            let start = out.len();
            if datum.is_null() {
                out.extend(self.null.as_bytes());
                continue;
            }
            writer.write(datum, out);
            self.protect(out, start);
        }
        out.push(b'\n');
    }

    /// Escapes or quotes the value that begins at `start`, if it needs that.
    fn protect(&self, out: &mut Vec<u8>, start: usize) {
        let Some(quote) = self.quote else {
            return text::escape(out, start, |byte| match byte {
                b'\x08'..=b'\r' => Some([b'\\', b"btnvfr"[usize::from(byte - b'\x08')]]),
                _ => (byte == b'\\' || byte == self.delimiter).then_some([b'\\', byte]),
            });
        };
        let (value, special) = (&out[start..], [quote, self.delimiter, b'\n', b'\r']);
        if [self.null.as_bytes(), END_MARK].contains(&value)
            || value.iter().any(|byte| special.contains(byte))
        {
            text::escape(out, start, |byte| (byte == quote).then_some([quote; 2]));
            out.insert(start, quote);
            out.push(quote);
        }
    }

    /// `None` for NULL.
    fn unprotect<'a>(&self, raw: &'a [u8], scratch: &'a mut Vec<u8>) -> Option<&'a [u8]> {
        scratch.clear();
        match self.quote {
            _ if raw == self.null.as_bytes() => return None,
            _ if !raw.contains(&self.quote.unwrap_or(b'\\')) => return Some(raw),
            None => text::unescape(raw, scratch),
            Some(quote) => {
                let parts: Vec<_> = raw.split(|&byte| byte == quote).collect();
                for (index, part) in parts.iter().enumerate() {
                    // Nothing between a closing quote and an opening one is a doubled quote.
                    let doubled =
                        part.is_empty() && index % 2 == 0 && (1..parts.len() - 1).contains(&index);
                    scratch.extend(part.iter().copied().chain(doubled.then_some(quote)));
                }
            }
        }
        Some(scratch)
    }
}

/// Cuts a stream of bytes into rows and fields, wherever its messages happen to end.
#[derive(Default)]
struct Splitter {
    row: Vec<u8>,
    fields: Vec<Range<usize>>,
    /// Between quotes, or after a backslash.
    is_protected: bool,
    after_return: bool,
    /// The lines that have ended.
    lines: u64,
}

impl Splitter {
    /// Takes bytes from `input` until a row is whole, and says whether one is.
    fn fill(&mut self, input: &mut &[u8], options: &Options) -> bool {
        while let Some(&byte) = input.split_off_first() {
            let ends_pair =
                std::mem::replace(&mut self.after_return, byte == b'\r') && byte == b'\n';
            let is_break = matches!(byte, b'\r' | b'\n');
            self.lines += u64::from(is_break && !ends_pair);
            match options.quote {
                Some(quote) if byte == quote => self.is_protected ^= true,
                Some(_) if self.is_protected => {}
                None if self.is_protected || byte == b'\\' => self.is_protected ^= true,
                _ if ends_pair && self.row.is_empty() => continue,
                _ if is_break || byte == options.delimiter => {
                    let start = self.fields.last().map_or(0, |last| last.end + 1);
                    self.fields.push(start..self.row.len());
                    if is_break {
                        return true;
                    }
                }
                _ => {}
            }
            self.row.push(byte);
            if self.lines == 0 && self.row == BYTE_ORDER_MARK {
                self.row.clear();
            }
        }
        false
    }

    fn clear(&mut self) {
        self.row.clear();
        self.fields.clear();
    }

    /// Values go by position, so a header with a column's name in another place means a misread.
    fn check_header(&self, columns: &[Field], options: &Options) -> Result<()> {
        let mut scratch = Vec::new();
        for (place, own) in self.fields.iter().zip(columns) {
            let name =
                options.unprotect(&self.row[place.clone()], &mut scratch).unwrap_or_default();
            let is_named =
                |column: &Field| name.trim_ascii().eq_ignore_ascii_case(column.name.as_bytes());
            if let Some(other) = columns.iter().find(|column| is_named(column) && !is_named(own)) {
                let (other, own) = (dialect::shown(&other.name), dialect::shown(&own.name));
                let message = format!("the header has {other} in the place of {own}");
                let hint = "List the columns after the name, in the data's order.";
                return Err(Fault::new(state::BAD_COPY_DATA, message).hint(hint));
            }
        }
        Ok(())
    }

    fn values(&self, columns: &[Field], options: &Options) -> Result<Vec<Value>> {
        if self.fields.len() != columns.len() {
            let message = format!("{} values for {} columns", self.fields.len(), columns.len());
            let hint = "Check FORMAT and DELIMITER, or list the data's columns after the name.";
            return Err(Fault::new(state::BAD_COPY_DATA, message).hint(hint));
        }
        let mut scratch = Vec::new();
        let value = |(place, column): (&Range<usize>, &Field)| {
            let Some(bytes) = options.unprotect(&self.row[place.clone()], &mut scratch) else {
                return Ok(Datum::Null.into());
            };
            text::value(|out| text::read(text::utf8(bytes)?, &column.ty, out)).map_err(|fault| {
                fault.within(format_args!("column {}", dialect::shown(&column.name)))
            })
        };
        self.fields.iter().zip(columns).map(value).collect()
    }
}

impl Connection<'_> {
    pub fn copy_out(&mut self, mut cursor: Cursor, options: &Options) -> Result<u64> {
        let width = cursor.columns().len();
        self.wire.send(&CopyOutResponse::new(0, width as i16, vec![0; width]));
        if options.header {
            let writer = Writer::new(&freshet_data::Type::String);
            let names = cursor.columns().iter().map(|column| (Datum::Str(&column.name), &writer));
            self.wire.send_with(b'd', |out| options.write_row(names, out));
        }
        let count = self.deliver(&mut cursor, u64::MAX, Layout::Copy(options))?;
        self.wire.send(&CopyDone::new());
        Ok(count)
    }

    /// Gathers the rows as inserts, so that a bad one leaves none written.
    pub fn copy_in(&mut self, target: &Ident, columns: &[Ident], options: &Options) -> Result<u64> {
        let rows = Vec::new();
        self.authorize(&Statement::InsertValues {
            target: target.clone(),
            columns: Vec::new(),
            rows,
        })?;
        let fields = self.client.session.inserted_fields(target, columns)?;
        self.wire.send(&CopyInResponse::new(0, fields.len() as i16, vec![0; fields.len()]));

        let (mut splitter, mut skips, mut count) = (Splitter::default(), options.header, 0);
        let (mut is_done, mut is_marked) = (false, false);
        while !is_done {
            let data = self.copy_data()?;
            is_done = data.is_none();
            // The last row need not end with a line break.
            let ending: &[u8] = if splitter.row.is_empty() { b"" } else { b"\n" };
            let mut input = data.as_deref().unwrap_or(ending);
            while !is_marked && splitter.fill(&mut input, options) {
                is_marked = splitter.row == END_MARK;
                let is_blank = splitter.row.is_empty() && fields.len() > 1;
                let is_row = !(is_marked || is_blank);
                if is_row && std::mem::take(&mut skips) {
                    splitter.check_header(&fields, options)?;
                } else if is_row {
                    let values = splitter.values(&fields, options);
                    values
                        .and_then(|values| self.gather(target, columns, &fields, values))
                        .map_err(|fault| fault.within(format_args!("line {}", splitter.lines)))?;
                    count += 1;
                }
                splitter.clear();
            }
            if splitter.row.len() > Limits::REQUEST_BYTES || is_done && !splitter.row.is_empty() {
                let most = Limits::REQUEST_BYTES >> 20;
                let message =
                    format!("a quote is never closed, or a row is longer than {most} MiB");
                return Err(Fault::new(state::BAD_COPY_DATA, message));
            }
        }
        Ok(count)
    }

    /// `None` at the end.
    fn copy_data(&mut self) -> Result<Option<bytes::Bytes>> {
        loop {
            self.interrupt.check()?;
            return match self.wire.receive()? {
                Message::CopyData(message) => Ok(Some(message.data)),
                Message::CopyDone(_) => Ok(None),
                Message::Flush(_) | Message::Sync(_) => continue,
                Message::CopyFail(failure) => {
                    Err(Fault::new(state::CANCELLED, failure.message).within("COPY failed"))
                }
                _ => Err(Fault::protocol("expected the data of a COPY")),
            };
        }
    }

    fn gather(
        &mut self,
        target: &Ident,
        columns: &[Ident],
        fields: &[Field],
        values: Vec<Value>,
    ) -> Result<()> {
        let span = target.span;
        let expr = |(value, field): (Value, &Field)| {
            let argument = Argument { ty: field.ty.clone(), value: Some(value) };
            Expr { kind: ExprKind::Parameter(1, Some(Box::new(argument))), span }
        };
        let row = Spanned { value: values.into_iter().zip(fields).map(expr).collect(), span };
        Ok(self.client.session.stage(&mut self.transaction.writes, target, columns, &[row])?)
    }
}

#[cfg(test)]
mod tests {
    use freshet_data::Type;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn rows_are_read_as_they_were_written_however_they_are_cut(
            rows in prop::collection::vec(
                prop::array::uniform2(prop::option::of("[aN.,\"\\\\\t\r\n]{0,4}")), 0..4),
            format in "csv|text",
            piece in 1..9usize,
        ) {
            let options = Options::new(&[("format".into(), Some(format))]).unwrap();
            let value = |cell: Option<String>| cell.as_deref().map_or(Datum::Null, Datum::Str).into();
            let rows: Vec<Vec<Value>> = rows.into_iter().map(|row| row.map(value).into()).collect();
            let (writer, mut bytes) = (Writer::new(&Type::String), Vec::new());
            for row in &rows {
                options.write_row(row.iter().map(|value| (value.datum(), &writer)), &mut bytes);
            }
            let columns = vec![Field::new("A", Type::String); 2];
            let (mut splitter, mut read) = (Splitter::default(), Vec::new());
            for mut input in bytes.chunks(piece) {
                while splitter.fill(&mut input, &options) {
                    read.push(splitter.values(&columns, &options).unwrap());
                    splitter.clear();
                }
            }
            prop_assert_eq!(read, rows);
        }
    }
}
