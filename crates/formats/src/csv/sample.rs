//! What the first rows of a CSV file tell: its delimiter, its header, how it writes dates and
//! numbers, and the types of its columns.

use std::cmp::Reverse;

use freshet_data::{Field, Type};
use hashbrown::{HashMap, HashSet};

use super::cells::Dialect;
use super::header::{Header, is_garbled, letters};
use crate::habits::numbers::{self, Numbers};
use crate::habits::{is_one_of, means_null, times};
use crate::infer::{number_type, unique_names, widen};
use crate::{Encoding, FormatError};

const DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
/// The header is among this many rows.
const HEADER_ROWS: usize = 50;
const SAMPLE_ROWS: usize = 2000;

struct Row {
    cells: Vec<String>,
    end: usize,
}

/// A row that may be the header.
struct Candidate {
    delimiter: char,
    row: Row,
}

/// The rows that are not empty. A line that cannot be split is passed over.
fn rows(text: &[u8], delimiter: char) -> impl Iterator<Item = Row> {
    let dialect = Dialect::new(Some(delimiter), true);
    let (mut end, mut cells, mut buffer) = (0, Vec::new(), Vec::new());
    let all = std::iter::from_fn(move || {
        let rest = Some(&text[end..]).filter(|rest| !rest.is_empty())?;
        end += dialect.split(rest, &mut cells).unwrap_or_else(|_| {
            cells.clear();
            memchr::memchr2(b'\n', b'\r', rest).map_or(rest.len(), |at| at + 1)
        });
        let cells = cells
            .iter()
            .map(|cell| String::from_utf8_lossy(cell.content(rest, &mut buffer)).trim().to_owned());
        Some(Row { cells: cells.collect(), end })
    });
    all.filter(|row| row.filled() > 0)
}

impl Row {
    fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !cell.is_empty()).count()
    }
}

fn delimiters(encoding: &Encoding) -> Vec<char> {
    encoding.delimiter.map_or(DELIMITERS.to_vec(), |stated| vec![stated])
}

/// The row that names the most of the declared columns, and how many it names.
fn header_by_names(encoding: &Encoding, text: &[u8]) -> Option<(Candidate, usize)> {
    let declared: HashSet<_> = encoding.fields.iter().map(|field| letters(&field.name)).collect();
    let candidates = delimiters(encoding).into_iter().flat_map(|delimiter| {
        rows(text, delimiter).take(HEADER_ROWS).map(move |row| Candidate { delimiter, row })
    });
    let scored = candidates.map(|candidate| {
        let names: HashSet<_> = candidate.row.cells.iter().map(|cell| letters(cell)).collect();
        (candidate, names.intersection(&declared).count())
    });
    // Of equals, the wider row is no title, and the earlier is no record.
    scored
        .filter(|(_, named)| *named > 0)
        .min_by_key(|(it, named)| Reverse((*named, it.row.filled() > 1)))
}

/// The first row that has the usual width and is mostly filled, under the delimiter that gives the
/// most rows of one width.
fn header_by_shape(encoding: &Encoding, text: &[u8]) -> Option<Candidate> {
    let delimiters = delimiters(encoding);
    let tables = delimiters.iter().filter_map(|&delimiter| {
        let mut rows: Vec<_> = rows(text, delimiter).take(HEADER_ROWS).collect();
        let mut counts = HashMap::<_, usize>::new();
        for row in rows.iter().filter(|row| row.cells.len() > 1) {
            *counts.entry(row.cells.len()).or_default() += 1;
        }
        let (count, width) = counts.into_iter().map(|(width, count)| (count, width)).max()?;
        let at =
            rows.iter().position(|row| row.cells.len() == width && row.filled() * 2 > width)?;
        let is_table = at == 0 || count > 1 && count * 2 > rows.len() - at;
        is_table.then(|| ((count, width), Candidate { delimiter, row: rows.swap_remove(at) }))
    });
    let best = tables.min_by_key(|(score, _)| Reverse(*score)).map(|(_, candidate)| candidate);
    let delimiter = delimiters[0];
    best.or_else(|| Some(Candidate { delimiter, row: rows(text, delimiter).next()? }))
}

/// Finds the header and where it ends, and fills in the options that the file settles. `None` if
/// a `growing` file may not have its header yet.
pub fn settle(
    encoding: &mut Encoding,
    text: &[u8],
    growing: bool,
) -> Result<Option<(Header, usize)>, FormatError> {
    let named = header_by_names(encoding, text);
    let complete = named.as_ref().is_some_and(|(_, named)| *named == encoding.fields.len());
    if !complete {
        check_not_json(text)?;
    }
    let Some(Candidate { delimiter, row }) =
        named.map(|(candidate, _)| candidate).or_else(|| header_by_shape(encoding, text))
    else {
        return Ok((!growing).then(|| (Header::positional(encoding.fields.len()), 0)));
    };
    let mut records = rows(&text[row.end..], delimiter).take(SAMPLE_ROWS).peekable();
    let is_whole = text[..row.end].ends_with(b"\n") || text[..row.end].ends_with(b"\r");
    if growing && !(is_whole && (complete || row.filled() > 1 && records.peek().is_some())) {
        return Ok(None);
    }
    let header = Header::new(&row.cells, &encoding.fields)?;
    encoding.delimiter = Some(delimiter);
    if !growing {
        settle_habits(encoding, &header, records);
    }
    Ok(Some((header, row.end)))
}

/// As [`settle`], for a `DELIMITED` file. Tells whether there is enough of it.
pub fn settle_headless(
    encoding: &mut Encoding,
    text: &[u8],
    growing: bool,
) -> Result<bool, FormatError> {
    if growing && !text.ends_with(b"\n") && !text.ends_with(b"\r") {
        return Ok(false);
    }
    check_not_json(text)?;
    let fits = |delimiter: &char| {
        rows(text, *delimiter).next().is_some_and(|row| row.cells.len() == encoding.fields.len())
    };
    // One column has no delimiter to tell by.
    let found = DELIMITERS.into_iter().find(fits).filter(|_| encoding.fields.len() > 1);
    encoding.delimiter = encoding.delimiter.or(found);
    let mut records = rows(text, encoding.delimiter.unwrap_or(',')).take(SAMPLE_ROWS).peekable();
    let is_header =
        |row: &Row| row.cells.len() > 1 && Header::new(&row.cells, &encoding.fields).is_ok();
    if records.peek().is_some_and(is_header) {
        return Err(FormatError("its first row names the columns; use VALUE_FORMAT='CSV'".into()));
    }
    if !growing {
        settle_habits(encoding, &Header::positional(encoding.fields.len()), records);
    }
    Ok(true)
}

/// Not for a growing file: how much of it is there is a matter of chance, which must not shape
/// results.
fn settle_habits(encoding: &mut Encoding, header: &Header, records: impl Iterator<Item = Row>) {
    let records: Vec<_> = records.filter(|row| row.cells.len() >= header.width).collect();
    let cells_of = |kind: fn(&Type) -> bool| {
        let columns = encoding.fields.iter().zip(&header.cells);
        columns
            .filter(move |(field, _)| kind(&field.ty))
            .flat_map(|(_, &cell)| records.iter().map(move |row| row.cells[cell].as_str()))
    };
    let order = unanimous(cells_of(Type::is_temporal).filter_map(times::evidence));
    let separator = unanimous(cells_of(Type::is_numeric).filter_map(numbers::evidence));
    encoding.date_order = encoding.date_order.or(order);
    encoding.decimal_separator = encoding.decimal_separator.or(separator);
}

/// Refuses text that opens as a JSON object does, alone or in an array.
fn check_not_json(text: &[u8]) -> Result<(), FormatError> {
    let mut marks = text.iter().filter(|byte| !byte.is_ascii_whitespace()).peekable();
    marks.next_if_eq(&&b'[');
    if marks.take(2).eq(b"{\"") {
        return Err(FormatError("this is JSON; use VALUE_FORMAT='JSON'".into()));
    }
    Ok(())
}

fn unanimous<T: PartialEq>(mut votes: impl Iterator<Item = T>) -> Option<T> {
    votes.next().filter(|first| votes.all(|vote| vote == *first))
}

pub fn infer_fields(encoding: &Encoding, text: &[u8]) -> Result<Vec<Field>, FormatError> {
    check_not_json(text)?;
    let Some(Candidate { delimiter, row }) = header_by_shape(encoding, text) else {
        return Ok(Vec::new());
    };
    if is_garbled(&row.cells) {
        return Err(FormatError("the file's header is not UTF-8; state its ENCODING".into()));
    }
    let encoding = Encoding { delimiter: Some(delimiter), ..encoding.clone() };
    let mut fields: Vec<_> = row.cells.iter().map(|name| Field::new(name, Type::Null)).collect();
    for record in rows(&text[row.end..], delimiter).take(SAMPLE_ROWS) {
        for (field, cell) in fields.iter_mut().zip(&record.cells) {
            if !means_null(cell) && field.ty != Type::String {
                field.ty = widen(&field.ty, cell_type(cell, &encoding));
            }
        }
    }
    fields.retain(|field| !field.name.is_empty());
    if is_record(&fields, &encoding) {
        let advice =
            "If it is a header, list the columns; if not, also use VALUE_FORMAT='DELIMITED'";
        return Err(FormatError(format!("the first row looks like data. {advice}")));
    }
    fields.iter_mut().filter(|field| field.ty == Type::Null).for_each(|f| f.ty = Type::String);
    Ok(unique_names(fields, |name| {
        let name = name.to_uppercase();
        let words = name.split(|mark: char| !mark.is_alphanumeric() && mark != '_');
        words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
    }))
}

/// Whether what was taken for names has the types of the values below it. Years do name columns.
fn is_record(fields: &[Field], encoding: &Encoding) -> bool {
    let typed = || fields.iter().filter(|field| !matches!(field.ty, Type::Null | Type::String));
    let is_year = |name: &str| name.parse().is_ok_and(|year: u32| (1900..2100).contains(&year));
    typed().all(|field| widen(&field.ty, cell_type(&field.name, encoding)) != Type::String)
        && typed().any(|field| !is_year(&field.name))
}

fn cell_type(cell: &str, encoding: &Encoding) -> Type {
    if is_one_of(cell, &["true", "false"]) {
        return Type::Boolean;
    }
    // Postal codes and telephone numbers would lose their start.
    let is_code = matches!(cell.as_bytes(), [b'0', b'0'..=b'9', ..] | [b'+', ..]);
    let number = match Numbers::of(encoding).plain(cell, &mut String::new()) {
        _ if is_code || !cell.contains(|mark: char| mark.is_ascii_digit()) => None,
        Ok(plain) => number_type(plain),
        Err(why) => (why == numbers::AMBIGUOUS).then_some(Type::AnyDecimal),
    };
    let reads_as = |ty: &Type| match times::read_spelled(cell, ty, encoding.date_order) {
        Ok(_) => true,
        // Three short numbers are as likely a version or a code.
        Err(why) => why == times::AMBIGUOUS && (cell.contains('/') || times::has_full_year(cell)),
    };
    let kinds: &[Type] =
        if cell.contains(':') { &[Type::Time, Type::Timestamp] } else { &[Type::Date] };
    number.or_else(|| kinds.iter().find(|ty| reads_as(ty)).cloned()).unwrap_or(Type::String)
}
