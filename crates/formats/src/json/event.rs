//! The parts of a Debezium event in JSON, found without reading them.

use super::cursor::{Cursor, Scratch};
use super::{Fault, explain};
use crate::DecodeError;

/// Each part is JSON text, and `None` if it is missing or null.
#[derive(Default)]
pub struct Event<'a> {
    /// Empty without Kafka Connect's wrapper.
    pub schema: &'a [u8],
    /// What the wrapper holds, or else the whole record.
    pub payload: Option<&'a [u8]>,
    pub op: Option<&'a str>,
    pub before: Option<&'a [u8]>,
    pub after: Option<&'a [u8]>,
}

const NAMES: [&str; 5] = ["schema", "payload", "op", "before", "after"];

impl<'a> Event<'a> {
    /// A key has only a schema and a payload.
    pub fn split(bytes: &'a [u8], is_key: bool) -> Result<Self, DecodeError> {
        Self::find(bytes, is_key).map_err(|fault| explain(bytes, &fault))
    }

    fn find(bytes: &'a [u8], is_key: bool) -> Result<Self, Fault> {
        let present = |part: Option<&'a [u8]>| part.filter(|text| *text != b"null");
        let Some(whole) = present(Some(bytes.trim_ascii())) else { return Ok(Self::default()) };
        let (schema, payload, [.., op, before, after]) = match members(whole)? {
            [Some(schema), Some(payload), None, ..] => match present(Some(payload)) {
                Some(payload) if !is_key => (schema, Some(payload), members(payload)?),
                payload => (schema, payload, Default::default()),
            },
            members => (&[][..], Some(whole), members),
        };
        let op = op.and_then(|op| str::from_utf8(op).ok()?.strip_prefix('"')?.strip_suffix('"'));
        Ok(Self { schema, payload, op, before: present(before), after: present(after) })
    }
}

/// The values of an object's members that have the [`NAMES`].
fn members(object: &[u8]) -> Result<[Option<&[u8]>; NAMES.len()], Fault> {
    let (mut scratch, mut found) = (Scratch::default(), [None; NAMES.len()]);
    let mut cursor = Cursor::new(object, &mut scratch);
    if cursor.peek() != b'{' {
        return Err("it is not an object".into());
    }
    cursor.each(b"{}", |cursor| {
        let place = cursor.string(|name, _| NAMES.iter().position(|known| *known == name))?;
        cursor.expect(b':')?;
        let start = cursor.at;
        cursor.skip()?;
        if let Some(place) = place {
            found[place] = Some(object[start..cursor.at].trim_ascii());
        }
        Ok(())
    })?;
    cursor.finish().map(|()| found)
}
