//! How one key, value or file is written: plain data, which plans embed.

use std::str::FromStr;

use freshet_data::{Field, Type};
use serde::{Deserialize, Serialize};

use crate::{Format, FormatError};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Encoding {
    pub format: Format,
    pub fields: Vec<Field>,
    pub is_key: bool,
    /// Whether a single column stands inside a record. See [`Self::is_bare`].
    pub wrapped: bool,
    /// With `None`, a comma; in a CSV file that is read, what its header uses.
    pub delimiter: Option<char>,
    /// The registry's subject: `<topic>-key` or `<topic>-value`.
    pub subject: Option<String>,
    /// The registered schema that rows are written with.
    pub schema_id: Option<u32>,
    /// The name of the Avro record or Protobuf message.
    pub full_name: Option<String>,
    /// With `None`, Protobuf reads a NULL back as its type's default value.
    pub nullable: Option<Nullable>,
    /// Whether time values may be ISO 8601 text as well as integers.
    pub iso_times: bool,
    /// Reads as ksqlDB does where that loses data: a JSON integer wraps and drops its fraction;
    /// in `DELIMITED`, anything but `true` is false, `""` is NULL and only the first line counts.
    pub lossy: bool,
    /// How a file writes dates such as 03/04/2026.
    pub date_order: Option<DateOrder>,
    /// How a file writes numbers such as 1,234.
    pub decimal_separator: Option<DecimalSeparator>,
}

/// How Protobuf keeps NULL apart from a default value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Nullable {
    Optional,
    Wrapper,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DateOrder {
    Dmy,
    Mdy,
    Ymd,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum DecimalSeparator {
    Point,
    Comma,
}

impl Encoding {
    /// A record's value or a file's row, with the format's defaults.
    pub fn value(format: Format, fields: Vec<Field>) -> Self {
        Self {
            format,
            fields,
            is_key: false,
            wrapped: format.can_wrap(),
            delimiter: None,
            subject: None,
            schema_id: None,
            full_name: None,
            nullable: None,
            iso_times: true,
            lossy: false,
            date_order: None,
            decimal_separator: None,
        }
    }

    /// A record's key, with the format's defaults.
    pub fn key(format: Format, fields: Vec<Field>) -> Self {
        let wrapped = format.can_wrap() && !format.can_unwrap();
        Self { is_key: true, wrapped, ..Self::value(format, fields) }
    }

    /// Whether the bytes are one column's value with no record around it.
    pub fn is_bare(&self) -> bool {
        !self.wrapped && self.fields.len() == 1
    }

    /// Applies a stated `WRAP_SINGLE_VALUE`.
    pub fn set_wrapped(&mut self, wrapped: bool) -> Result<(), FormatError> {
        let format = self.format;
        if !if wrapped { format.can_wrap() } else { format.can_unwrap() } {
            return refuse(format!(
                "Format '{format}' does not support 'WRAP_SINGLE_VALUE' set to '{wrapped}'."
            ));
        }
        if self.fields.len() != 1 {
            return refuse("'WRAP_SINGLE_VALUE' is only valid for single-field value schemas");
        }
        self.wrapped = wrapped;
        Ok(())
    }

    /// Applies a stated `KEY_DELIMITER` or `VALUE_DELIMITER`.
    pub fn set_delimiter(&mut self, text: &str) -> Result<(), FormatError> {
        let delimiter = match text.to_ascii_uppercase().as_str() {
            "TAB" => Some('\t'),
            "SPACE" => Some(' '),
            _ => text.parse().ok().filter(|delimiter| !matches!(delimiter, '"' | '\r' | '\n')),
        };
        if delimiter.is_none() {
            return refuse(format!(
                "Invalid delimiter value: '{text}'. Delimiter must be a single character or \
                 TAB,SPACE, and neither a quote nor a line break"
            ));
        }
        self.delimiter = delimiter;
        Ok(())
    }

    /// Refuses options and columns that the format cannot have.
    pub fn validate(&self) -> Result<(), FormatError> {
        self.validate_options()?;
        let format = self.format;
        let listed = || {
            let role = if self.is_key { " KEY" } else { "" };
            self.fields.iter().map(|field| format!("{field}{role}")).collect::<Vec<_>>().join(", ")
        };
        if format == Format::None && !self.fields.is_empty() {
            return refuse(format!(
                "The 'NONE' format can only be used when no columns are defined. Got: [{}]",
                listed()
            ));
        }
        if format == Format::Kafka && self.fields.len() > 1 {
            return refuse(format!(
                "The 'KAFKA' format only supports a single field. Got: [{}]",
                listed()
            ));
        }
        for Field { name, ty } in &self.fields {
            if !format.supports(ty) {
                let ty = ty.to_string();
                let kind = ty.split(['<', '(']).next().unwrap_or(&ty);
                return refuse(format!(
                    "The '{format}' format does not support type '{kind}', column: `{name}`"
                ));
            }
            if ty.contains(&|ty| matches!(ty, Type::Map(key, _) if **key != Type::String)) {
                return refuse(format!(
                    "{format} only supports MAP types with STRING keys, column: `{name}`"
                ));
            }
        }
        Ok(())
    }

    fn validate_options(&self) -> Result<(), FormatError> {
        let format = self.format;
        let csv = format == Format::Csv;
        let named = format == Format::Avro || format == Format::Protobuf;
        let options = [
            ("delimiter", self.delimiter.is_some(), csv || format == Format::Delimited),
            ("fullSchemaName", self.full_name.is_some(), named),
            ("nullableRepresentation", self.nullable.is_some(), format.is_protobuf()),
            ("DATE_ORDER", self.date_order.is_some(), format.fits_files()),
            ("DECIMAL_SEPARATOR", self.decimal_separator.is_some(), format.fits_files()),
        ];
        if let Some((name, ..)) = options.iter().find(|(_, stated, allowed)| *stated && !allowed) {
            return refuse(format!("{format} does not support the following configs: [{name}]"));
        }
        if self.full_name.as_ref().is_some_and(|name| name.trim().is_empty()) {
            return refuse("fullSchemaName cannot be empty");
        }
        if self.schema_id.is_some() && !format.needs_registry() {
            let part = if self.is_key { "KEY" } else { "VALUE" };
            return refuse(format!(
                "{part}_FORMAT should support schema inference when {part}_SCHEMA_ID is \
                 provided. Current format is {format}."
            ));
        }
        Ok(())
    }
}

fn refuse<T>(message: impl Into<String>) -> Result<T, FormatError> {
    Err(FormatError(message.into()))
}

/// The value of `property` that `text` names, in any case.
fn choose<T: Copy>(property: &str, text: &str, choices: &[(&str, T)]) -> Result<T, FormatError> {
    if let Some((_, choice)) = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)) {
        return Ok(*choice);
    }
    let names: Vec<_> = choices.iter().map(|(name, _)| format!("'{name}'")).collect();
    refuse(format!("{property} is {}, not '{text}'", names.join(" or ")))
}

impl FromStr for Nullable {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        let choices = [("OPTIONAL", Self::Optional), ("WRAPPER", Self::Wrapper)];
        choose("PROTOBUF_NULLABLE_REPRESENTATION", text, &choices)
    }
}

impl FromStr for DateOrder {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        choose("DATE_ORDER", text, &[("DMY", Self::Dmy), ("MDY", Self::Mdy), ("YMD", Self::Ymd)])
    }
}

impl FromStr for DecimalSeparator {
    type Err = FormatError;

    fn from_str(text: &str) -> Result<Self, FormatError> {
        choose("DECIMAL_SEPARATOR", text, &[(".", Self::Point), (",", Self::Comma)])
    }
}
