//! Reading what the REST API replies.

use freshet_data::{Datum, Datums, Field, Packer, Type, unpack};
use freshet_formats::{Decoder, Encoding, Format};
use freshet_sql::{Catalog, Lexer, parse_type};
use serde_json::{Map, Value as Json};

use super::screen::Screen;
use crate::failure::{Failure, Result};

/// Members that repeat the statement, or say nothing to a person.
const UNSHOWN: &[&str] =
    &["@type", "statementText", "warnings", "extended", "statusCount", "topology"];

/// Shows an entity: each list in it as a table, and then its other members.
pub fn show(entity: &Json, screen: &mut Screen) -> Result<()> {
    let message = entity["commandStatus"].get("message").or(entity.get("message"));
    if let Some(message) = message.and_then(Json::as_str) {
        return screen.message(message);
    }
    let members = entity.as_object().into_iter().flatten();
    let members: Vec<_> = members.filter(|(name, _)| !UNSHOWN.contains(&name.as_str())).collect();
    let mut facts = String::new();
    for (name, value) in &members {
        match value {
            Json::Array(items) if *name == "sourceDescriptions" || *name == "queryDescriptions" => {
                items.iter().try_for_each(|item| show(item, screen))?;
            }
            Json::Array(items) if items.first().is_some_and(Json::is_object) => {
                table(items, screen)?
            }
            Json::Array(items) if items.is_empty() && members.len() == 1 => facts += "(0 rows)\n",
            Json::Object(_) if name.ends_with("Description") => show(value, screen)?,
            _ => match text(value) {
                // A plain DESCRIBE does not look its topic up.
                text if text.is_empty() || entity["extended"] == false && value.is_number() => {}
                text if text.contains('\n') => facts += &format!("{}:\n{text}\n", heading(name)),
                text => facts += &format!("{}: {text}\n", heading(name)),
            },
        }
    }
    if facts.is_empty() { Ok(()) } else { screen.message(&(facts + "\n")) }
}

fn table(items: &[Json], screen: &mut Screen) -> Result<()> {
    let mut names: Vec<&str> = Vec::new();
    for name in items.iter().filter_map(Json::as_object).flat_map(Map::keys) {
        if !names.contains(&name.as_str()) && !UNSHOWN.contains(&name.as_str()) {
            names.push(name);
        }
    }
    let fields: Vec<_> = names.iter().map(|name| Field::new(heading(name), Type::String)).collect();
    screen.begin(&fields, false, None)?;
    for item in items {
        let cells: Vec<_> = names.iter().map(|name| text(&item[name])).collect();
        screen.row(cells.iter().map(|cell| Datum::Str(cell)), false)?;
    }
    screen.end(true)
}

/// `keyFormat` as `KEY_FORMAT`.
fn heading(name: &str) -> String {
    let (mut heading, mut after_lower) = (String::new(), false);
    for next in name.chars() {
        let begins_word =
            std::mem::replace(&mut after_lower, next.is_lowercase()) && next.is_uppercase();
        heading.extend(begins_word.then_some('_').into_iter().chain(next.to_uppercase()));
    }
    heading
}

fn text(value: &Json) -> String {
    let list = |parts: &mut dyn Iterator<Item = String>| parts.collect::<Vec<_>>().join(", ");
    match value {
        Json::Null => String::new(),
        Json::String(text) => text.clone(),
        Json::Array(items) => list(&mut items.iter().map(text)),
        Json::Object(members) if members.contains_key("memberSchema") => type_name(value),
        Json::Object(members) => {
            list(&mut members.iter().map(|(name, value)| format!("{name}: {}", text(value))))
        }
        _ => value.to_string(),
    }
}

fn type_name(schema: &Json) -> String {
    let (name, bounds) = (text(&schema["type"]), &schema["parameters"]);
    match (&schema["fields"], &schema["memberSchema"]) {
        (Json::Array(fields), _) => {
            let field =
                |field: &Json| format!("{} {}", text(&field["name"]), text(&field["schema"]));
            format!("{name}<{}>", fields.iter().map(field).collect::<Vec<_>>().join(", "))
        }
        // The API does not tell a map's key type.
        (_, member @ Json::Object(_)) if name == "MAP" => format!("MAP<…, {}>", text(member)),
        (_, member @ Json::Object(_)) => format!("{name}<{}>", text(member)),
        _ if bounds["precision"].is_number() => {
            format!("{name}({}, {})", bounds["precision"], bounds["scale"])
        }
        _ => name,
    }
}

/// Collects the names of whatever descriptions and listings mention.
pub fn names(value: &Json, found: &mut Vec<String>) {
    match value {
        Json::Array(items) => items.iter().for_each(|item| names(item, found)),
        Json::Object(members) => {
            found.extend(["name", "id"].iter().filter_map(|key| Some(value[key].as_str()?.into())));
            members.values().for_each(|member| names(member, found));
        }
        _ => {}
    }
}

/// The key columns of an explained query, if it has any.
pub fn key(explained: &Json) -> Option<Vec<usize>> {
    let fields = explained["queryDescription"]["fields"].as_array()?.iter().enumerate();
    let key = fields.filter(|(_, field)| field["type"] == "KEY").map(|(column, _)| column);
    Some(key.collect::<Vec<_>>()).filter(|key| !key.is_empty())
}

/// Reads a query's header, such as `` `ID` INTEGER KEY, `NAME` STRING ``.
pub fn schema(header: &str) -> freshet_sql::Result<Vec<Field>> {
    let words = Lexer::new(header).map(|(_, span)| match &header[span.range()] {
        "KEY" => "",
        "NULL" => "STRING",
        word => word,
    });
    let (mut fields, mut column, mut depth) = (Vec::new(), String::new(), 0);
    // One column at a time, as a query's may share a name and a struct's may not.
    for word in words.chain([","]) {
        depth += i32::from(matches!(word, "<" | "(")) - i32::from(matches!(word, ">" | ")"));
        if word != "," || depth > 0 {
            column = column + " " + word;
        } else if let Type::Struct(one) = Catalog::default()
            .resolve_type(&parse_type(&format!("STRUCT<{} >", std::mem::take(&mut column)))?)?
        {
            fields.extend(one);
        }
    }
    Ok(fields)
}

/// Turns JSON arrays back into rows.
pub struct RowReader {
    decoder: Box<dyn Decoder>,
    row: Vec<u8>,
}

impl RowReader {
    pub fn new(fields: &[Field]) -> Result<Self> {
        let numbered = (0..)
            .zip(fields)
            .map(|(n, field): (u32, _)| Field::new(n.to_string(), field.ty.clone()));
        let (encoding, all) = (Encoding::value(Format::Json, numbered.collect()), 0..fields.len());
        let decoder = freshet_formats::decoder(&encoding, &Vec::from_iter(all), None);
        Ok(Self { decoder: decoder.map_err(Failure::failed)?, row: Vec::new() })
    }

    pub fn read(&mut self, columns: &Json) -> Result<Datums<'_>> {
        let values = columns.as_array().into_iter().flatten().enumerate();
        let record: Json = values.map(|(n, value)| (n.to_string(), value.clone())).collect();
        self.row.clear();
        let decoded =
            self.decoder.decode(record.to_string().as_bytes(), &mut Packer::row(&mut self.row));
        decoded.map_err(Failure::failed)?;
        Ok(unpack(&self.row))
    }
}
