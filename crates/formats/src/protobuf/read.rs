//! Reads Protobuf by a plan that is compiled from the writer's message and the wanted columns.
//!
//! Fields may come in any order and more than once, so one pass notes each column's last value and
//! the span that holds all of them, and a second packs the columns.

use std::ops::Range;

use freshet_data::{Datum, Field as Column, Packer, Type};
use jiff::civil::Date;
use prost_types::field_descriptor_proto::Type as ProtoType;

use super::schema::{Field, Kind, Label, Leaf, Message};
use super::wire::{self, COUNTED, Raw, Tagged, VARINT};
use crate::registry::convert::{Conversion, invalidate, match_names, mismatch};
use crate::registry::wire::{Fault, text, unzigzag};
use crate::{DecodeError, Decoder, Encoding};

struct Plan {
    /// Field numbers, ascending, each with the column that it fills.
    numbers: Vec<(u32, usize)>,
    columns: Vec<Step>,
}

enum Step {
    Missing,
    /// Absent means the default value if `plain`, and else NULL.
    One {
        item: Item,
        plain: bool,
    },
    Array(Item),
    Map(Plan),
    Oneof(Plan),
    /// Fails unless the field is absent and that means NULL.
    Mismatch {
        fault: Fault,
        plain: bool,
    },
}

enum Item {
    Leaf(Leaf, Conversion),
    Struct(Plan),
}

impl Item {
    #[inline]
    fn wire_type(&self) -> u8 {
        match self {
            Self::Leaf(Leaf::Scalar(scalar), _) => wire::wire_type(*scalar),
            Self::Leaf(Leaf::Enum(_), _) => VARINT,
            _ => COUNTED,
        }
    }

    fn is_message(&self) -> bool {
        !matches!(self, Self::Leaf(Leaf::Scalar(_) | Leaf::Enum(_), _))
    }
}

impl Plan {
    fn new(message: &Message, columns: &[Column], wanted: &[usize]) -> Self {
        let written: Vec<_> = message.0.iter().map(|field| field.name.as_str()).collect();
        let places = match_names(&written, columns.iter().map(|column| column.name.as_str()));
        let mut plan =
            Self { numbers: Vec::new(), columns: wanted.iter().map(|_| Step::Missing).collect() };
        for (field, place) in message.0.iter().zip(places) {
            let Some(at) = place.and_then(|place| wanted.binary_search(&place).ok()) else {
                continue;
            };
            let ty = &columns[wanted[at]].ty;
            plan.columns[at] = Step::new(field, ty).unwrap_or_else(|| Step::Mismatch {
                fault: mismatch(field.sql_type(), ty),
                plain: field.label == Label::Plain,
            });
            match &field.kind {
                Kind::Oneof(members) => {
                    plan.numbers.extend(members.0.iter().map(|m| (m.number, at)))
                }
                _ => plan.numbers.push((field.number, at)),
            }
        }
        plan.numbers.sort_unstable();
        plan
    }

    fn whole(message: &Message, columns: &[Column]) -> Self {
        Self::new(message, columns, &Vec::from_iter(0..columns.len()))
    }

    #[inline]
    fn column(&self, number: u32) -> Option<usize> {
        match self.numbers.get(number as usize - 1) {
            Some(&(own, at)) if own == number => Some(at),
            _ => Some(self.numbers[self.numbers.binary_search_by_key(&number, |n| n.0).ok()?].1),
        }
    }
}

impl Step {
    fn new(field: &Field, ty: &Type) -> Option<Self> {
        let item = |ty: &Type| match (&field.kind, ty) {
            (Kind::Leaf(leaf), _) => {
                Some(Item::Leaf(leaf.clone(), Conversion::between(&leaf.sql_type(), ty).ok()?))
            }
            (Kind::Message(inner), Type::Struct(fields)) => {
                Some(Item::Struct(Plan::whole(inner, fields)))
            }
            _ => None,
        };
        Some(match (field.label, &field.kind, ty) {
            (Label::Map, Kind::Message(entry), Type::Map(key, value)) => {
                let halves = [("key", key), ("value", value)];
                Self::Map(Plan::whole(entry, &halves.map(|(n, ty)| Column::new(n, (**ty).clone()))))
            }
            (Label::Repeated | Label::Packed | Label::Map, _, Type::Array(ty)) => {
                Self::Array(item(ty)?)
            }
            (Label::Repeated | Label::Packed | Label::Map, ..) => return None,
            (_, Kind::Oneof(members), Type::Struct(fields)) => {
                Self::Oneof(Plan::whole(members, fields))
            }
            (label, ..) => Self::One { item: item(ty)?, plain: label == Label::Plain },
        })
    }
}

pub struct Reader {
    plan: Plan,
    /// The wanted columns.
    columns: Vec<Column>,
    bare: bool,
    slots: Vec<Slot>,
}

/// Where a column's values are in a message. The span is empty if it has none.
#[derive(Clone, Default)]
struct Slot {
    span: Range<usize>,
    last: usize,
}

impl Reader {
    pub fn new(message: &Message, encoding: &Encoding, wanted: &[usize]) -> Self {
        let columns: Vec<_> = wanted.iter().map(|&at| encoding.fields[at].clone()).collect();
        let (plan, bare) = match &columns[..] {
            [Column { ty: Type::Struct(fields), .. }] if encoding.is_bare() => {
                (Plan::whole(message, fields), true)
            }
            _ => (Plan::new(message, &encoding.fields, wanted), false),
        };
        Self { plan, columns, bare, slots: Vec::new() }
    }
}

impl Decoder for Reader {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        self.slots.clear();
        match self.bare {
            true => out.list(|out| message(&self.plan, bytes, &[], &mut self.slots, out)),
            false => message(&self.plan, bytes, &self.columns, &mut self.slots, out),
        }
        .map_err(DecodeError::Malformed)
    }
}

/// `columns` is empty except for a row, where a column that fails spoils no other. `slots` is a
/// stack.
fn message(
    plan: &Plan,
    bytes: &[u8],
    columns: &[Column],
    slots: &mut Vec<Slot>,
    out: &mut Packer<'_>,
) -> Result<(), Fault> {
    let base = slots.len();
    slots.resize(base + plan.columns.len(), Slot::default());
    let (mut input, mut start) = (bytes, 0);
    while let Some(field) = wire::next(&mut input)? {
        let end = bytes.len() - input.len();
        if let Some(at) = plan.column(field.number) {
            let slot = &mut slots[base + at];
            let first = if slot.span.end == 0 { start } else { slot.span.start };
            *slot = Slot { span: first..end, last: start };
        }
        start = end;
    }
    for (at, step) in plan.columns.iter().enumerate() {
        let Slot { span, last } = slots[base + at].clone();
        let mark = out.mark();
        if let Err(fault) = column(step, &bytes[last..span.end], &bytes[span], slots, out) {
            let Some(column) = columns.get(at) else { return Err(fault) };
            invalidate(column, &fault, mark, out);
        }
    }
    slots.truncate(base);
    Ok(())
}

/// Packs a column from its `last` field, or from `all` of them, between which others may stand.
#[inline(always)]
fn column(
    step: &Step,
    last: &[u8],
    all: &[u8],
    slots: &mut Vec<Slot>,
    out: &mut Packer<'_>,
) -> Result<(), Fault> {
    match step {
        Step::One { item, plain } => match wire::next(&mut { last })? {
            None if *plain => value(item, Raw::default(), slots, out)?,
            None => out.null(),
            Some(_) if all.len() > last.len() && item.is_message() => {
                merged(item, all, slots, out)?
            }
            Some(field) => value(item, field.of_type(item.wire_type())?, slots, out)?,
        },
        Step::Array(item) => out.list(|out| each(all, |field| items(item, field, slots, out)))?,
        Step::Map(entry) => out.map(|out| {
            each(all, |field| message(entry, field.of_type(COUNTED)?.bytes, &[], slots, out))
        })?,
        Step::Oneof(members) if !last.is_empty() => {
            out.list(|out| message(members, last, &[], slots, out))?;
        }
        Step::Mismatch { fault, plain } if *plain || !last.is_empty() => return Err(fault.clone()),
        _ => out.null(),
    }
    Ok(())
}

/// Visits the fields that have the number of the first.
fn each<'a>(
    mut input: &'a [u8],
    mut visit: impl FnMut(Tagged<'a>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let mut number = None;
    while let Some(field) = wire::next(&mut input)? {
        if field.number == *number.get_or_insert(field.number) {
            visit(field)?;
        }
    }
    Ok(())
}

/// A message that is given in several parts is their concatenation.
#[cold]
fn merged(
    item: &Item,
    all: &[u8],
    slots: &mut Vec<Slot>,
    out: &mut Packer<'_>,
) -> Result<(), Fault> {
    let mut bytes = Vec::new();
    each(all, |field| field.of_type(COUNTED).map(|part| bytes.extend_from_slice(part.bytes)))?;
    value(item, Raw { bits: 0, bytes: &bytes }, slots, out)
}

/// Numbers may come packed or not, whatever the schema says.
fn items(
    item: &Item,
    field: Tagged<'_>,
    slots: &mut Vec<Slot>,
    out: &mut Packer<'_>,
) -> Result<(), Fault> {
    let wire_type = item.wire_type();
    if field.wire_type == wire_type {
        return value(item, field.raw, slots, out);
    }
    let mut packed = field.of_type(COUNTED)?.bytes;
    while !packed.is_empty() {
        value(item, wire::raw(&mut packed, wire_type)?, slots, out)?;
    }
    Ok(())
}

#[inline(always)]
fn value(
    item: &Item,
    raw: Raw<'_>,
    slots: &mut Vec<Slot>,
    out: &mut Packer<'_>,
) -> Result<(), Fault> {
    match item {
        Item::Leaf(Leaf::Scalar(own), to) => scalar(*own, raw, *to, out),
        Item::Leaf(own, to) => leaf(own, raw, *to, out),
        Item::Struct(plan) => out.list(|out| message(plan, raw.bytes, &[], slots, out)),
    }
}

#[inline(always)]
fn scalar(own: ProtoType, raw: Raw<'_>, to: Conversion, out: &mut Packer<'_>) -> Result<(), Fault> {
    use ProtoType::*;
    let Raw { bits, bytes } = raw;
    let value = match own {
        Bool => return to.push(Datum::Bool(bits != 0), out),
        Double => return to.push(Datum::Double(f64::from_bits(bits)), out),
        Float => return to.push_float(f32::from_bits(bits as u32), out),
        String => return to.push(Datum::Str(text(bytes)?), out),
        Bytes => return to.push(Datum::Bytes(bytes), out),
        Int32 | Sfixed32 => (bits as i32).into(),
        Uint32 | Fixed32 => (bits as u32).into(),
        Sint32 => unzigzag((bits as u32).into()),
        Sint64 => unzigzag(bits),
        Uint64 | Fixed64 => bits.try_into().map_err(|_| format!("{bits} does not fit BIGINT"))?,
        _ => bits as i64,
    };
    to.push(Datum::Int(value), out)
}

fn leaf(leaf: &Leaf, raw: Raw<'_>, to: Conversion, out: &mut Packer<'_>) -> Result<(), Fault> {
    let int32 = |raw: Raw<'_>| i64::from(raw.bits as i32);
    let value = match leaf {
        Leaf::Scalar(own) => return scalar(*own, raw, to, out),
        Leaf::Wrapper(own) => {
            let [raw] = wire::fixed_fields(raw.bytes, [wire::wire_type(*own)])?;
            return scalar(*own, raw, to, out);
        }
        Leaf::Enum(symbols) => {
            return match symbols.iter().find(|(number, _)| *number == raw.bits as i32) {
                Some((_, symbol)) => to.push(Datum::Str(symbol), out),
                None => Conversion::Text.push(Datum::Int(int32(raw)), out),
            };
        }
        Leaf::Decimal(_) => {
            let [digits, _, scale] = wire::fixed_fields(raw.bytes, [COUNTED, VARINT, VARINT])?;
            return to.push_decimal(digits.bytes, int32(scale), out);
        }
        Leaf::Timestamp => {
            let [seconds, nanos] = wire::fixed_fields(raw.bytes, [VARINT; 2])?;
            let millis = i128::from(seconds.bits as i64) * 1000;
            let millis = millis + i128::from(int32(nanos).div_euclid(1_000_000));
            millis.try_into().map_err(|_| "the timestamp is out of range")?
        }
        Leaf::Time => {
            let [hours, minutes, seconds, nanos] =
                wire::fixed_fields(raw.bytes, [VARINT; 4])?.map(int32);
            let millis = ((hours * 60 + minutes) * 60 + seconds) * 1000 + nanos / 1_000_000;
            i32::try_from(millis).map_err(|_| "the time is out of range")?.into()
        }
        Leaf::Date => {
            let [year, month, day] = wire::fixed_fields(raw.bytes, [VARINT; 3])?.map(int32);
            epoch_days(year, month, day)
                .ok_or_else(|| format!("{year}-{month}-{day} is no date"))?
        }
    };
    to.push(Datum::Int(value), out)
}

fn epoch_days(year: i64, month: i64, day: i64) -> Option<i64> {
    let date =
        Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
    Some(date.duration_since(super::write::EPOCH).as_hours() / 24)
}
