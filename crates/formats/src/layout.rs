//! What the start of a file says about how to read the rest.

use freshet_data::Type;
use serde::{Deserialize, Serialize};

use crate::csv::{self, Header, RowDecoder, RowEncoder};
use crate::json::{JsonDecoder, JsonEncoder};
use crate::scalar::Rules;
use crate::{Decoder, Encoder, Encoding, Format, FormatError, Spelling};

/// Plain data, so that it can be found once and then stored or sent to workers.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct FileLayout {
    /// Where the first record starts: after any byte-order mark, title and header.
    pub data_offset: u64,
    /// What stands between cells. A JSON file has none.
    pub delimiter: Option<u8>,
    /// With the options that the file itself settles filled in.
    encoding: Encoding,
    header: Option<Header>,
}

impl FileLayout {
    /// Judges by `head`, the file's start in whole lines. `None` if it is `growing` and still too
    /// short to tell.
    pub fn detect(
        encoding: &Encoding,
        head: &[u8],
        growing: bool,
    ) -> Result<Option<Self>, FormatError> {
        encoding.validate()?;
        check_fits_files(encoding)?;
        let text = without_mark(head);
        if growing && text.is_empty() {
            return Ok(None);
        }
        let mut encoding = encoding.clone();
        let (mut header, mut data_offset) = (None, head.len() - text.len());
        if encoding.format == Format::Csv {
            let Some((found, end)) = csv::settle(&mut encoding, text, growing)? else {
                return Ok(None);
            };
            header = Some(found);
            data_offset += end;
        } else if encoding.format == Format::Delimited
            && encoding.iso_times
            && !csv::settle_headless(&mut encoding, text, growing)?
        {
            return Ok(None);
        }
        let delimiter = encoding.delimiter.unwrap_or(',') as u8;
        let delimiter = (encoding.format != Format::Json).then_some(delimiter);
        Ok(Some(Self { data_offset: data_offset as u64, delimiter, encoding, header }))
    }

    /// As [`decoder`](crate::decoder), for this file's records.
    pub fn decoder(&self, wanted: &[usize]) -> Result<Box<dyn Decoder>, FormatError> {
        let (encoding, rules) = (&self.encoding, Rules::of_file(&self.encoding));
        Ok(match encoding.format {
            Format::Json => Box::new(JsonDecoder::new(encoding, wanted, rules)),
            _ => Box::new(RowDecoder::new(encoding, self.header.as_ref(), wanted, rules)),
        })
    }
}

/// As [`encoder`](crate::encoder), for a file, whose time values are text.
pub fn line_encoder(encoding: &Encoding) -> Result<Box<dyn Encoder>, FormatError> {
    encoding.validate()?;
    check_fits_files(encoding)?;
    let spelling = if encoding.iso_times { Spelling::Readable } else { Spelling::Wire };
    Ok(match encoding.format {
        Format::Json => Box::new(JsonEncoder::new(encoding, spelling)),
        _ => Box::new(RowEncoder::new(encoding, encoding.iso_times)),
    })
}

/// What a file starts with: for CSV, the header's line. Each record follows on a line of its own.
pub fn file_header(encoding: &Encoding) -> Result<Vec<u8>, FormatError> {
    check_fits_files(encoding)?;
    Ok(if encoding.format == Format::Csv { csv::header_line(encoding) } else { Vec::new() })
}

fn check_fits_files(encoding: &Encoding) -> Result<(), FormatError> {
    let problem = if !encoding.format.fits_files() {
        format!("a file's format is JSON, CSV or DELIMITED, not {}", encoding.format)
    } else if encoding.delimiter.is_some_and(|delimiter| !delimiter.is_ascii()) {
        "a file's delimiter must be an ASCII character".into()
    } else if encoding.is_bare() && matches!(encoding.fields[0].ty, Type::Array(_)) {
        "an array in a file is a list of records, so an ARRAY column must be wrapped".into()
    } else {
        return Ok(());
    };
    Err(FormatError(problem))
}

pub fn without_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}
