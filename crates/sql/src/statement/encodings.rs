//! The encodings of a topic's keys and values, from `WITH`, the settings and the first source.

use freshet_data::Field;
use freshet_formats::registry::{self, Registry, RegistryError};
use freshet_formats::{Encoding, Format};

use super::properties::Properties;
use super::{PlanError, Planned, Planner};
use crate::{Code, Error, Result, Setting, Span};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Key,
    Value,
}

impl Part {
    pub fn property(self, suffix: &str) -> String {
        match self {
            Self::Key => format!("KEY_{suffix}"),
            Self::Value => format!("VALUE_{suffix}"),
        }
    }

    pub fn stated_format(self, properties: Properties) -> Result<Option<Format>> {
        let own = self.property("FORMAT");
        properties.exclude("FORMAT", &own)?;
        Ok(properties.parse("FORMAT")?.or(properties.parse(&own)?))
    }

    pub fn format_span(self, properties: Properties) -> Option<Span> {
        properties.span(&["FORMAT", &self.property("FORMAT")])
    }
}

/// The topic that is being given encodings, and the statement that does so.
#[derive(Clone, Copy)]
pub(super) struct Encodings<'a> {
    pub planner: Planner<'a>,
    pub properties: Properties<'a>,
    pub relation: &'a str,
    pub topic: &'a str,
    /// Where to point if no property is to blame.
    pub span: Span,
}

impl Planner<'_> {
    pub(super) fn default_format(&self, part: Part) -> Option<Format> {
        let setting = if part == Part::Key { Setting::KEY_FORMAT } else { Setting::VALUE_FORMAT };
        self.settings.text(&setting)?.parse().ok()
    }

    /// An encoding with no columns yet, and with the options that files and topics share.
    pub(super) fn encoding(
        &self,
        part: Part,
        format: Format,
        properties: Properties,
    ) -> Result<Encoding> {
        let new = if part == Part::Key { Encoding::key } else { Encoding::value };
        let lossy = self.settings.ksqldb_semantics();
        let mut encoding = Encoding { iso_times: !lossy, lossy, ..new(format, Vec::new()) };
        let name = part.property("DELIMITER");
        if let Some(text) = properties.text(&name)? {
            encoding.set_delimiter(text).map_err(|why| properties.invalid(&name, why))?;
        }
        Ok(encoding)
    }
}

impl Encodings<'_> {
    /// An encoding with its options and no columns yet. It takes from `source` what its format
    /// passes on.
    pub fn begin(&self, part: Part, format: Format, source: Option<&Encoding>) -> Result<Encoding> {
        let properties = self.properties;
        if !format.fits_topics() {
            let error = self.refuse(part, format!("{format} is a format of files, not of topics"));
            return Err(error.hint("Use DELIMITED."));
        }
        let mut encoding = self.planner.encoding(part, format, properties)?;
        encoding.schema_id = properties.positive(&part.property("SCHEMA_ID"))?;
        encoding.nullable = properties.parse(&part.property("PROTOBUF_NULLABLE_REPRESENTATION"))?;
        let (full_name, old_name) =
            (part.property("SCHEMA_FULL_NAME"), part.property("AVRO_SCHEMA_FULL_NAME"));
        properties.exclude(&full_name, &old_name)?;
        let full_name = properties.text(&full_name)?.or(properties.text(&old_name)?);
        encoding.full_name = full_name.map(|name| name.trim().to_owned());
        if let Some(source) = source.filter(|source| source.format == format) {
            encoding.delimiter = encoding.delimiter.or(source.delimiter);
            encoding.nullable = encoding.nullable.or(source.nullable);
        }
        if format.needs_registry() {
            self.registry(&encoding)?;
            encoding.subject = Some(registry::subject(self.topic, part == Part::Key));
        }
        encoding.validate().map_err(|why| self.refuse(part, why.0))?;
        Ok(encoding)
    }

    /// Gives an encoding its columns, and refuses those that it cannot hold.
    pub fn finish(&self, mut encoding: Encoding, fields: Vec<Field>) -> Planned<Encoding> {
        let part = part_of(&encoding);
        encoding.fields = fields;
        if part == Part::Value {
            self.wrap(&mut encoding)?;
        } else if encoding.schema_id.is_none() {
            registry::name_key_record(&mut encoding, self.relation);
        }
        encoding.validate().map_err(|why| {
            let hint = format!("Choose another {}, such as 'JSON'.", part.property("FORMAT"));
            self.refuse(part, why.0).hint(hint)
        })?;
        let checked = registry::check_schema(&encoding, self.planner.world.registry());
        checked.map_err(|error| self.blame(part, error))?;
        Ok(encoding)
    }

    fn wrap(&self, value: &mut Encoding) -> Result<()> {
        const NAME: &str = "WRAP_SINGLE_VALUE";
        if let Some(wrapped) = self.properties.flag(NAME)? {
            return value.set_wrapped(wrapped).map_err(|why| self.properties.invalid(NAME, why));
        }
        let either_way = value.format.can_wrap() && value.format.can_unwrap();
        if either_way && value.fields.len() == 1 {
            let setting = self.planner.settings.flag(&Setting::WRAP_SINGLE_VALUES);
            value.wrapped = setting.unwrap_or(true);
        }
        Ok(())
    }

    /// The columns of the schema that the encoding names by its id, or else by its subject.
    pub fn registered_columns(&self, encoding: &Encoding) -> Planned<Vec<Field>> {
        let part = part_of(encoding);
        let mut encoding = encoding.clone();
        if part == Part::Value && encoding.format.can_unwrap() {
            encoding.wrapped = self.properties.flag("WRAP_SINGLE_VALUE")?.unwrap_or(true);
        }
        let columns = registry::infer_columns(&encoding, self.registry(&encoding)?);
        columns.map_err(|error| self.blame(part, error))
    }

    /// Whether the encoding names a schema by its id, or its subject has one.
    pub fn has_schema(&self, encoding: &Encoding) -> Planned<bool> {
        let (None, Some(subject)) = (encoding.schema_id, &encoding.subject) else {
            return Ok(true);
        };
        let latest = self.registry(encoding)?.version(subject, None);
        Ok(latest.map_err(|error| self.blame(part_of(encoding), error))?.is_some())
    }

    fn registry(&self, encoding: &Encoding) -> Result<&dyn Registry> {
        self.planner.world.registry().ok_or_else(|| {
            self.refuse(part_of(encoding), format!("{} needs a Schema Registry", encoding.format))
                .hint(format!("Give its address with --set {}=URL.", Setting::REGISTRY_URL.name))
        })
    }

    fn blame(&self, part: Part, error: RegistryError) -> PlanError {
        match error {
            RegistryError::Refused(why) => self.refuse(part, why).into(),
            unavailable => PlanError::Unavailable(unavailable.to_string()),
        }
    }

    pub fn refuse(&self, part: Part, message: String) -> Error {
        let span = self.properties.span(&[&part.property("SCHEMA_ID")]);
        let span = span.or(part.format_span(self.properties)).unwrap_or(self.span);
        Error::new(Code::InvalidProperty, message).at(span)
    }
}

fn part_of(encoding: &Encoding) -> Part {
    if encoding.is_key { Part::Key } else { Part::Value }
}
