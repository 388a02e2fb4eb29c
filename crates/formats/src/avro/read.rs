//! Reads Avro by a plan that is compiled from the writer's schema and the wanted columns.
//!
//! Fields that come in the columns' order are packed in one pass. Otherwise a first pass notes
//! where each starts.

use freshet_data::{Datum, Field, Packer, Type};

use super::generate::field_name;
use super::schema::{Member, Node, Root, Scalar, is_variant};
use crate::registry::convert::{Conversion, invalidate, match_names, mismatch};
use crate::registry::document::MAX_DEPTH;
use crate::registry::wire::{self, Fault};
use crate::{DecodeError, Decoder, Encoding};

enum Step {
    Null,
    Scalar(Scalar, Conversion),
    /// A timestamp, to be divided into milliseconds.
    Millis(i64),
    Union(Vec<Step>),
    Array(Box<Step>),
    Map(Record),
    Struct(Record),
    /// A union's branch, as the one field of a struct of this width that is not NULL.
    Variant {
        step: Box<Step>,
        at: usize,
        width: usize,
    },
    /// Skips a value and packs NULL.
    Drop(Node),
    /// Fails only if a record holds such a value.
    Mismatch(Fault),
}

struct Record {
    /// The writer's fields.
    fields: Vec<Node>,
    /// For each column, the index of its field and how to read it.
    columns: Vec<Option<(usize, Step)>>,
    in_order: bool,
}

impl Step {
    fn new(node: &Node, ty: &Type) -> Self {
        match (node, ty) {
            (Node::Null, _) => Self::Null,
            (Node::Union(branches), Type::Struct(fields)) if is_variant(branches) => {
                let step = |(branch, at): (&Member, Option<usize>)| match at {
                    Some(at) if branch.visible => {
                        let step = Box::new(Self::new(&branch.node, &fields[at].ty));
                        Self::Variant { step, at, width: fields.len() }
                    }
                    _ => Self::Drop(branch.node.clone()),
                };
                let places = places(branches, fields);
                if places.iter().any(Option::is_some) {
                    return Self::Union(branches.iter().zip(places).map(step).collect());
                }
                Self::Union(branches.iter().map(|branch| Self::new(&branch.node, ty)).collect())
            }
            (Node::Union(branches), _) => {
                Self::Union(branches.iter().map(|branch| Self::new(&branch.node, ty)).collect())
            }
            (Node::Scalar(Scalar::FineTimestamp(units)), Type::Timestamp) => Self::Millis(*units),
            (Node::Scalar(scalar), _) => Conversion::between(&scalar.sql_type(), ty)
                .map_or_else(Self::Mismatch, |conversion| Self::Scalar(scalar.clone(), conversion)),
            (Node::Array(item), Type::Array(ty)) => Self::Array(Box::new(Self::new(item, ty))),
            (Node::Array(entry) | Node::Map(entry), Type::Map(key, value)) => match &**entry {
                Node::Record(pair) if entry.is_entry() => {
                    let halves = [("key", key), ("value", value)];
                    let fields = halves.map(|(name, ty)| Field::new(name, (**ty).clone()));
                    Self::Map(Record::new(pair, &fields, &[0, 1]))
                }
                _ => Self::Mismatch(mismatch(node.sql_type(), ty)),
            },
            (Node::Record(members), Type::Struct(fields)) => {
                Self::Struct(Record::new(members, fields, &Vec::from_iter(0..fields.len())))
            }
            _ => Self::Mismatch(mismatch(node.sql_type(), ty)),
        }
    }
}

fn places(members: &[Member], fields: &[Field]) -> Vec<Option<usize>> {
    let written: Vec<_> = members.iter().map(|member| member.name.as_str()).collect();
    let names: Vec<_> = fields.iter().map(|field| field_name(&field.name)).collect();
    match_names(&written, names.iter().map(String::as_str))
}

impl Record {
    fn new(members: &[Member], fields: &[Field], wanted: &[usize]) -> Self {
        let mut sources = vec![None; fields.len()];
        for (index, place) in places(members, fields).into_iter().enumerate() {
            place.into_iter().for_each(|place| sources[place] = Some(index));
        }
        let column = |&at: &usize| {
            sources[at].map(|index| (index, Step::new(&members[index].node, &fields[at].ty)))
        };
        Self::of(members.iter().map(|m| m.node.clone()).collect(), wanted.iter().map(column))
    }

    fn of(fields: Vec<Node>, columns: impl Iterator<Item = Option<(usize, Step)>>) -> Self {
        let columns: Vec<_> = columns.collect();
        let in_order = columns.iter().flatten().is_sorted_by_key(|(index, _)| index);
        Self { fields, columns, in_order }
    }
}

pub struct Reader {
    /// One plan, or if the schema is a union, one for each branch.
    rows: Vec<Result<Record, Fault>>,
    is_union: bool,
    columns: Vec<Field>,
    recursive: Vec<Node>,
    starts: Vec<usize>,
}

impl Reader {
    pub fn new(root: Root, encoding: &Encoding, wanted: &[usize]) -> Result<Self, Fault> {
        let columns: Vec<_> = wanted.iter().map(|&at| encoding.fields[at].clone()).collect();
        let row = |node: &Node| match node {
            _ if encoding.is_bare() => {
                let steps = columns.iter().map(|column| Some((0, Step::new(node, &column.ty))));
                Ok(Record::of(vec![node.clone()], steps))
            }
            Node::Record(members) => Ok(Record::new(members, &encoding.fields, wanted)),
            Node::Null => Ok(Record::new(&[], &encoding.fields, wanted)),
            _ => Err("the value is not a record. Set WRAP_SINGLE_VALUE=false to read it".into()),
        };
        let (rows, is_union) = match &root.node {
            Node::Union(branches) if !encoding.is_bare() => {
                (branches.iter().map(|branch| row(&branch.node)).collect(), true)
            }
            node => (vec![Ok(row(node)?)], false),
        };
        Ok(Self { rows, is_union, columns, recursive: root.recursive, starts: Vec::new() })
    }
}

impl Decoder for Reader {
    fn decode(&mut self, bytes: &[u8], out: &mut Packer<'_>) -> Result<(), DecodeError> {
        self.starts.clear();
        let (recursive, starts) = (&self.recursive[..], &mut self.starts);
        let mut cursor =
            Cursor { input: bytes, fuel: 65_536 + 64 * bytes.len(), recursive, starts };
        let row = if self.is_union { cursor.choose(&self.rows) } else { Ok(&self.rows[0]) };
        row.and_then(|row| cursor.record(row.as_ref()?, &self.columns, out))
            .map_err(DecodeError::Malformed)
    }
}

struct Cursor<'a, 's> {
    input: &'a [u8],
    /// The items and skipped fields still allowed. Some take no bytes, so that the record's length
    /// alone would not bound the work.
    fuel: usize,
    recursive: &'a [Node],
    /// A stack of field positions, each as the length of the input from there on.
    starts: &'s mut Vec<usize>,
}

impl<'a> Cursor<'a, '_> {
    #[inline]
    fn choose<'c, T>(&mut self, choices: &'c [T]) -> Result<&'c T, Fault> {
        let index = wire::signed(&mut self.input)?;
        choices.get(index as usize).ok_or_else(|| format!("there is no branch or symbol {index}"))
    }

    #[inline]
    fn bytes(&mut self, size: Option<u32>) -> Result<&'a [u8], Fault> {
        let length = match size {
            Some(size) => size.into(),
            None => wire::signed(&mut self.input)? as u64,
        };
        wire::take(&mut self.input, length)
    }

    #[inline]
    fn burn(&mut self, amount: usize) -> Result<(), Fault> {
        let spent = "the record claims far more values than it has bytes";
        self.fuel = self.fuel.checked_sub(amount).ok_or(spent)?;
        Ok(())
    }

    fn items(&mut self, mut item: impl FnMut(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        loop {
            let count = wire::signed(&mut self.input)?;
            match count {
                0 => return Ok(()),
                // A negative count is followed by the block's size in bytes.
                ..0 => drop(wire::varint(&mut self.input)?),
                _ => {}
            }
            self.burn(count.unsigned_abs() as usize)?;
            (0..count.unsigned_abs()).try_for_each(|_| item(self))?;
        }
    }

    /// `columns` is empty except for a row, where a column that fails spoils no other.
    fn record(
        &mut self,
        plan: &Record,
        columns: &[Field],
        out: &mut Packer<'_>,
    ) -> Result<(), Fault> {
        let (whole, base) = (self.input, self.starts.len());
        let mut next = 0;
        if !plan.in_order {
            for node in &plan.fields {
                self.starts.push(self.input.len());
                self.skip(node, 0)?;
            }
        }
        let end = self.input;
        for (at, column) in plan.columns.iter().enumerate() {
            let Some((index, step)) = column else {
                out.null();
                continue;
            };
            if plan.in_order {
                self.skip_all(&plan.fields[next..*index], 0)?;
                next = index + 1;
            } else {
                self.input = &whole[whole.len() - self.starts[base + index]..];
            }
            let (start, mark) = (self.input, out.mark());
            if let Err(fault) = self.value(step, out) {
                let Some(column) = columns.get(at) else { return Err(fault) };
                self.input = start;
                self.skip(&plan.fields[*index], 0)?;
                invalidate(column, &fault, mark, out);
            }
        }
        if plan.in_order {
            return self.skip_all(&plan.fields[next..], 0);
        }
        self.input = end;
        self.starts.truncate(base);
        Ok(())
    }

    #[inline(always)]
    fn value(&mut self, mut step: &Step, out: &mut Packer<'_>) -> Result<(), Fault> {
        if let Step::Union(branches) = step {
            step = self.choose(branches)?;
        }
        match step {
            Step::Scalar(scalar, conversion) => self.scalar(scalar, *conversion, out),
            _ => self.other(step, out),
        }
    }

    fn other(&mut self, step: &Step, out: &mut Packer<'_>) -> Result<(), Fault> {
        match step {
            Step::Null => out.null(),
            Step::Scalar(..) | Step::Union(_) => self.value(step, out)?,
            Step::Millis(units) => out.int(wire::signed(&mut self.input)?.div_euclid(*units)),
            Step::Array(item) => out.list(|out| self.items(|cursor| cursor.value(item, out)))?,
            Step::Map(entry) => {
                out.map(|out| self.items(|cursor| cursor.record(entry, &[], out)))?
            }
            Step::Struct(plan) => out.list(|out| self.record(plan, &[], out))?,
            Step::Variant { step, at, width } => out.list(|out| {
                (0..*at).for_each(|_| out.null());
                self.other(step, out).map(|()| (at + 1..*width).for_each(|_| out.null()))
            })?,
            Step::Drop(node) => self.skip(node, 0).map(|()| out.null())?,
            Step::Mismatch(fault) => return Err(fault.clone()),
        }
        Ok(())
    }

    #[inline(always)]
    fn scalar(
        &mut self,
        scalar: &Scalar,
        to: Conversion,
        out: &mut Packer<'_>,
    ) -> Result<(), Fault> {
        let input = &mut self.input;
        match scalar {
            Scalar::Boolean => to.push(Datum::Bool(wire::array(input)? != [0]), out),
            Scalar::Int(_) => {
                let value = wire::signed(input)?;
                i32::try_from(value).map_err(|_| format!("{value} is too large for an int"))?;
                to.push(Datum::Int(value), out)
            }
            Scalar::Long(_) | Scalar::FineTimestamp(_) => {
                to.push(Datum::Int(wire::signed(input)?), out)
            }
            Scalar::Float => to.push_float(f32::from_le_bytes(wire::array(input)?), out),
            Scalar::Double => to.push(Datum::Double(f64::from_le_bytes(wire::array(input)?)), out),
            Scalar::String => to.push(Datum::Str(wire::text(self.bytes(None)?)?), out),
            Scalar::Enum(symbols) => to.push(Datum::Str(self.choose(symbols)?), out),
            Scalar::Bytes(Type::Decimal { scale, .. }, size) => {
                to.push_decimal(self.bytes(*size)?, (*scale).into(), out)
            }
            Scalar::Bytes(_, size) => to.push(Datum::Bytes(self.bytes(*size)?), out),
        }
    }

    #[inline]
    fn skip_all(&mut self, nodes: &[Node], depth: usize) -> Result<(), Fault> {
        nodes.iter().try_for_each(|node| self.skip(node, depth))
    }

    fn skip(&mut self, node: &Node, depth: usize) -> Result<(), Fault> {
        self.burn(1)?;
        let depth = depth + 1;
        match node {
            Node::Null => Ok(()),
            Node::Scalar(Scalar::Boolean) => self.bytes(Some(1)).map(drop),
            Node::Scalar(Scalar::Float) => self.bytes(Some(4)).map(drop),
            Node::Scalar(Scalar::Double) => self.bytes(Some(8)).map(drop),
            Node::Scalar(Scalar::String) => self.bytes(None).map(drop),
            Node::Scalar(Scalar::Bytes(_, size)) => self.bytes(*size).map(drop),
            Node::Scalar(_) => wire::varint(&mut self.input).map(drop),
            Node::Array(item) | Node::Map(item) => self.items(|cursor| cursor.skip(item, depth)),
            Node::Record(fields) => fields.iter().try_for_each(|f| self.skip(&f.node, depth)),
            Node::Union(branches) => {
                let branch = self.choose(branches)?;
                self.skip(&branch.node, depth)
            }
            Node::Recursive(_) if depth > MAX_DEPTH => {
                Err(format!("the record nests more than {MAX_DEPTH} values"))
            }
            Node::Recursive(index) => self.skip(&self.recursive[*index], depth),
        }
    }
}
