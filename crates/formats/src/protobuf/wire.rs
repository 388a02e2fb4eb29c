//! Tags and the values that follow them.

use prost_types::field_descriptor_proto::Type as ProtoType;

use crate::registry::wire::{self, Fault};

pub const VARINT: u8 = 0;
pub const FIXED64: u8 = 1;
pub const COUNTED: u8 = 2;
const GROUP_START: u8 = 3;
const GROUP_END: u8 = 4;
pub const FIXED32: u8 = 5;

#[inline]
pub fn wire_type(scalar: ProtoType) -> u8 {
    use ProtoType::{Bytes, Double, Fixed32, Fixed64, Float, Sfixed32, Sfixed64};
    match scalar {
        Double | Fixed64 | Sfixed64 => FIXED64,
        Float | Fixed32 | Sfixed32 => FIXED32,
        ProtoType::String | Bytes => COUNTED,
        _ => VARINT,
    }
}

/// A value as the wire has it: `bytes` if it is counted, else `bits`. The default stands for an
/// absent value of any type.
#[derive(Clone, Copy, Default)]
pub struct Raw<'a> {
    pub bits: u64,
    pub bytes: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct Tagged<'a> {
    pub number: u32,
    pub wire_type: u8,
    pub raw: Raw<'a>,
}

impl<'a> Tagged<'a> {
    #[inline]
    pub fn of_type(self, wire_type: u8) -> Result<Raw<'a>, Fault> {
        if self.wire_type == wire_type { Ok(self.raw) } else { Err(self.unexpected()) }
    }

    #[cold]
    fn unexpected(self) -> Fault {
        format!("field {} has wire type {}, unlike its schema", self.number, self.wire_type)
    }
}

#[inline(always)]
pub fn raw<'a>(input: &mut &'a [u8], wire_type: u8) -> Result<Raw<'a>, Fault> {
    let bits = match wire_type {
        VARINT => wire::varint(input)?,
        COUNTED => {
            let length = wire::varint(input)?;
            return Ok(Raw { bits: 0, bytes: wire::take(input, length)? });
        }
        FIXED64 => u64::from_le_bytes(wire::array(input)?),
        FIXED32 => u32::from_le_bytes(wire::array(input)?).into(),
        _ => return Err(format!("wire type {wire_type} cannot stand here")),
    };
    Ok(Raw { bits, bytes: &[] })
}

/// The next field of a message.
#[inline(always)]
pub fn next<'a>(input: &mut &'a [u8]) -> Result<Option<Tagged<'a>>, Fault> {
    if input.is_empty() {
        return Ok(None);
    }
    let tag = wire::varint(input)?;
    if !(8..=u32::MAX.into()).contains(&tag) {
        return Err(format!("{} is not a field's number", tag >> 3));
    }
    let wire_type = tag as u8 & 7;
    let raw = if wire_type == GROUP_START { skip_group(input)? } else { raw(input, wire_type)? };
    Ok(Some(Tagged { number: (tag >> 3) as u32, wire_type, raw }))
}

#[cold]
fn skip_group<'a>(input: &mut &'a [u8]) -> Result<Raw<'a>, Fault> {
    let mut depth = 1usize;
    while depth > 0 {
        match wire::varint(input)? as u8 & 7 {
            GROUP_START => depth += 1,
            GROUP_END => depth -= 1,
            wire_type => drop(raw(input, wire_type)?),
        }
    }
    Ok(Raw::default())
}

/// The fields numbered from 1 of a message whose shape is fixed.
pub fn fixed_fields<const N: usize>(
    mut input: &[u8],
    wire_types: [u8; N],
) -> Result<[Raw<'_>; N], Fault> {
    let mut fields = [Raw::default(); N];
    while let Some(field) = next(&mut input)? {
        let index = field.number as usize - 1;
        if index < N {
            fields[index] = field.of_type(wire_types[index])?;
        }
    }
    Ok(fields)
}

#[inline]
pub fn put_tag(number: u32, wire_type: u8, out: &mut Vec<u8>) {
    wire::put_varint(u64::from(number) << 3 | u64::from(wire_type), out);
}

#[inline]
pub fn put_raw(raw: Raw<'_>, wire_type: u8, out: &mut Vec<u8>) {
    match wire_type {
        VARINT => wire::put_varint(raw.bits, out),
        FIXED64 => out.extend(raw.bits.to_le_bytes()),
        FIXED32 => out.extend((raw.bits as u32).to_le_bytes()),
        _ => {
            wire::put_varint(raw.bytes.len() as u64, out);
            out.extend_from_slice(raw.bytes);
        }
    }
}

/// Writes a field unless it has its default value, as proto3 does.
#[inline]
pub fn put_plain(number: u32, raw: Raw<'_>, wire_type: u8, out: &mut Vec<u8>) {
    if raw.bits != 0 || !raw.bytes.is_empty() {
        put_tag(number, wire_type, out);
        put_raw(raw, wire_type, out);
    }
}

/// Writes a field of what `body` appends. One byte is kept for the length, which mostly suffices.
pub fn put_counted<R>(number: u32, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>) -> R) -> R {
    put_tag(number, COUNTED, out);
    out.push(0);
    let start = out.len();
    let result = body(out);
    let (end, length) = (out.len(), out.len() - start);
    out[start - 1] = length as u8;
    if length >= 0x80 {
        out[start - 1] |= 0x80;
        wire::put_varint(length as u64 >> 7, out);
        let more = out.len() - end;
        out[start..].rotate_right(more);
    }
    result
}
