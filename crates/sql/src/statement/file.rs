//! Files as sources and sinks.

use std::path::{Path, PathBuf};

use freshet_formats::{Encoding, Format};
use freshet_plan::{Location, Writer};

use super::Planner;
use super::encodings::Part;
use super::properties::Properties;
use crate::{Error, RelationEntry, Result};

const STANDARD_STREAM: &str = "-";

impl Planner<'_> {
    /// The path and the encoding, with no columns yet, of the file that `FILE` names.
    pub(super) fn file(
        &self,
        written: &str,
        properties: Properties,
        writer: Writer,
        replaced: Option<&RelationEntry>,
    ) -> Result<(PathBuf, Encoding)> {
        let path = match (written, writer) {
            ("", _) => return Err(properties.invalid("FILE", "FILE is empty")),
            (STANDARD_STREAM, Writer::External) => PathBuf::from(STANDARD_STREAM),
            (STANDARD_STREAM, Writer::Query) => {
                let error = properties.invalid("FILE", "a query cannot write to FILE='-'");
                return Err(error.hint("A SELECT prints its rows."));
            }
            _ if written.contains("://") => {
                let error = properties.invalid("FILE", "FILE takes a path, not a URL");
                return Err(error.hint("Download it, or pipe it in and use FILE='-'."));
            }
            (_, Writer::Query) if unpacked(Path::new(written)) != Path::new(written) => {
                let error = properties.invalid("FILE", "a query cannot write a compressed file");
                return Err(error.hint("Leave out the last extension."));
            }
            _ => self.world.resolve_path(written).map_err(|why| properties.invalid("FILE", why))?,
        };
        self.check_no_overwrite(&path, writer, replaced)
            .map_err(|why| properties.invalid("FILE", why))?;
        let encoding = self.file_encoding(&path, properties)?;
        Ok((path, encoding))
    }

    fn file_encoding(&self, path: &Path, properties: Properties) -> Result<Encoding> {
        let extension =
            unpacked(path).extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let implied = match extension.as_str() {
            "json" | "jsonl" | "ndjson" => Some(Format::Json),
            "csv" | "tsv" => Some(Format::Csv),
            _ => None,
        };
        let hint = "Files take VALUE_FORMAT 'JSON', 'CSV' or 'DELIMITED'. Export anything else to one of these.";
        let Some(format) = Part::Value.stated_format(properties)?.or(implied) else {
            let message = "the file's name does not say what format it is in";
            return Err(properties.invalid("FILE", message).hint(hint));
        };
        if !format.fits_files() {
            let error = properties.invalid("FILE", format!("{format} is not a format of files"));
            return Err(Error { span: Part::Value.format_span(properties), ..error.hint(hint) });
        }
        let mut encoding = self.encoding(Part::Value, format, properties)?;
        if extension == "tsv" && format != Format::Json {
            encoding.delimiter.get_or_insert('\t');
        }
        encoding.date_order = properties.parse("DATE_ORDER")?;
        encoding.decimal_separator = properties.parse("DECIMAL_SEPARATOR")?;
        Ok(encoding)
    }

    /// A file that one relation writes may be neither read nor written by another.
    fn check_no_overwrite(
        &self,
        path: &Path,
        writer: Writer,
        replaced: Option<&RelationEntry>,
    ) -> Result<(), String> {
        let replaced = replaced.map(|entry| entry.relation.id);
        for other in self.catalog.entries().map(|entry| &entry.relation) {
            let Some(Location::File { path: theirs, .. }) =
                other.storage.as_ref().map(|storage| &storage.location)
            else {
                continue;
            };
            let name = &other.name;
            match (writer, other.writer) {
                _ if replaced == Some(other.id) => {}
                (Writer::Query, Writer::External) if self.world.names_file(theirs, path) => {
                    return Err(format!("this would overwrite a file that \"{name}\" reads"));
                }
                (_, Writer::Query) if self.world.names_file(path, theirs) => {
                    let file = theirs.display();
                    return Err(format!("the query of \"{name}\" overwrites '{file}'"));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The name that a compressed file had before.
fn unpacked(path: &Path) -> &Path {
    let is_packed =
        path.extension().is_some_and(|extension| extension == "gz" || extension == "zst");
    path.file_stem().filter(|_| is_packed).map_or(path, Path::new)
}
