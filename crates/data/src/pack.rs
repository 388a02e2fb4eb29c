//! Writing packed values.

use crate::datum::canonical;
use crate::{Datum, Decimal, List, PackedDecimal, tag, unpack};

#[derive(Clone, Copy, PartialEq)]
enum Form {
    /// Lengths come first, so values are quick to skip.
    Row,
    /// Bytes order as values do.
    Items,
    /// As `Items`, and equal values have equal bytes: the two zeros are one.
    Key,
}

/// Appends values to a buffer.
pub struct Packer<'a> {
    out: &'a mut Vec<u8>,
    form: Form,
}

/// A list that [`Packer::open_list`] has begun.
#[must_use]
pub struct OpenList {
    start: usize,
    outer: Form,
}

impl<'a> Packer<'a> {
    #[inline]
    pub fn row(out: &'a mut Vec<u8>) -> Self {
        Self { out, form: Form::Row }
    }

    /// Packs a key: equal values give equal bytes, bytes order as the values do, and no key is a
    /// prefix of another with as many columns.
    #[inline]
    pub fn key(out: &'a mut Vec<u8>) -> Self {
        Self { out, form: Form::Key }
    }

    /// Packs the inside of a [`List`].
    #[inline]
    pub fn items(out: &'a mut Vec<u8>) -> Self {
        Self { out, form: Form::Items }
    }

    /// The length of the buffer, to [`rewind`](Self::rewind) to.
    #[inline]
    pub fn mark(&self) -> usize {
        self.out.len()
    }

    #[inline]
    pub fn rewind(&mut self, mark: usize) {
        self.out.truncate(mark);
    }

    #[inline(always)]
    pub fn push(&mut self, datum: Datum<'_>) {
        match datum {
            Datum::Null => self.null(),
            Datum::Bool(value) => self.bool(value),
            Datum::Int(value) => self.int(value),
            Datum::Double(value) => self.double(value),
            Datum::Str(value) => self.str(value),
            Datum::Bytes(value) => self.bytes(value),
            Datum::Decimal(value) => self.packed_decimal(value),
            Datum::List(value) => self.packed_list(value),
            Datum::Invalid(reason) => self.counted(tag::INVALID, reason.as_bytes()),
        }
    }

    #[inline]
    pub fn extend<'d>(&mut self, datums: impl IntoIterator<Item = Datum<'d>>) {
        for datum in datums {
            self.push(datum);
        }
    }

    #[inline]
    pub fn null(&mut self) {
        self.out.push(tag::NULL);
    }

    #[inline]
    pub fn bool(&mut self, value: bool) {
        self.out.push(if value { tag::TRUE } else { tag::FALSE });
    }

    #[inline]
    pub fn int(&mut self, value: i64) {
        let negative = value < 0;
        let magnitude = if negative { !value | 1 } else { value };
        let width = (71 - magnitude.leading_zeros()) / 8;
        // Writing all nine bytes and cutting back is quicker than a copy of variable length.
        let mut bytes =
            [if negative { tag::ZERO - width as u8 } else { tag::ZERO + width as u8 }; 9];
        bytes[1..].copy_from_slice(&value.wrapping_shl(64 - 8 * width).to_be_bytes());
        let end = self.out.len() + 1 + width as usize;
        self.out.extend_from_slice(&bytes);
        self.out.truncate(end);
    }

    #[inline]
    pub fn double(&mut self, value: f64) {
        let exact = self.form != Form::Key && !value.is_nan();
        let bits = if exact { value } else { canonical(value) }.to_bits();
        let sortable = if bits >> 63 == 1 { !bits } else { bits | 1 << 63 };
        let mut bytes = [tag::DOUBLE; 9];
        bytes[1..].copy_from_slice(&sortable.to_be_bytes());
        self.out.extend_from_slice(&bytes);
    }

    #[inline]
    pub fn str(&mut self, value: &str) {
        if self.form != Form::Row {
            self.sorted(tag::SORTED_STRING, value.as_bytes());
        } else if value.len() <= usize::from(tag::SHORT_STRING_MAX - tag::SHORT_STRING) {
            self.out.push(tag::SHORT_STRING + value.len() as u8);
            self.out.extend_from_slice(value.as_bytes());
        } else {
            self.counted(tag::STRING, value.as_bytes());
        }
    }

    pub fn bytes(&mut self, value: &[u8]) {
        match self.form {
            Form::Row => self.counted(tag::BYTES, value),
            _ => self.sorted(tag::SORTED_BYTES, value),
        }
    }

    pub fn decimal(&mut self, value: &Decimal) {
        value.with_packed(|packed| self.packed_decimal(packed));
    }

    /// Packs an array or struct from what `items` pushes, and passes its result on.
    pub fn list<R>(&mut self, items: impl FnOnce(&mut Packer<'_>) -> R) -> R {
        let open = self.open_list();
        let result = items(self);
        self.close_list(open);
        result
    }

    /// Begins a list or map, for a caller that cannot push its items from one closure.
    #[inline]
    pub fn open_list(&mut self) -> OpenList {
        let outer = self.form;
        if outer == Form::Row {
            self.out.extend_from_slice(&[tag::LIST, 0, 0, 0, 0]);
            self.form = Form::Items;
        } else {
            self.out.push(tag::SORTED_LIST);
        }
        OpenList { start: self.out.len(), outer }
    }

    #[inline]
    pub fn close_list(&mut self, OpenList { start, outer }: OpenList) {
        self.form = outer;
        if outer == Form::Row {
            let length = (self.out.len() - start) as u32;
            self.out[start - 4..start].copy_from_slice(&length.to_le_bytes());
        } else {
            self.out.push(tag::END);
        }
    }

    /// Ends what was pushed as the entries of a [`map`](Self::map).
    pub fn close_map(&mut self, open: OpenList) {
        self.sort_entries(open.start);
        self.close_list(open);
    }

    /// Packs a map from the keys and values that `entries` pushes in turn. They may come in any
    /// order; of equal keys the last is kept.
    pub fn map<E>(
        &mut self,
        entries: impl FnOnce(&mut Packer<'_>) -> Result<(), E>,
    ) -> Result<(), E> {
        self.list(|packer| {
            let start = packer.mark();
            entries(packer)?;
            packer.sort_entries(start);
            Ok(())
        })
    }

    fn sort_entries(&mut self, start: usize) {
        if List(&self.out[start..]).entries().is_sorted_by(|a, b| a.0 < b.0) {
            return;
        }
        let unsorted = self.out.split_off(start);
        let mut entries: Vec<_> = List(&unsorted).entries().collect();
        entries.reverse();
        entries.sort_by_key(|entry| entry.0);
        entries.dedup_by_key(|entry| entry.0);
        self.extend(entries.into_iter().flat_map(<[_; 2]>::from));
    }

    fn packed_list(&mut self, list: List<'_>) {
        self.list(|packer| match packer.form {
            Form::Key => packer.extend(unpack(list.0)),
            _ => packer.out.extend_from_slice(list.0),
        });
    }

    fn packed_decimal(&mut self, value: PackedDecimal<'_>) {
        if self.form != Form::Row {
            self.out.push(tag::SORTED_DECIMAL);
            value.get().write_sort_prefix(self.out);
            self.out.push(tag::END);
        }
        let bytes = value.as_bytes();
        if bytes.len() <= usize::from(tag::SHORT_DECIMAL_MAX - tag::SHORT_DECIMAL) {
            self.out.push(tag::SHORT_DECIMAL + bytes.len() as u8);
            self.out.extend_from_slice(bytes);
        } else {
            self.counted(tag::DECIMAL, bytes);
        }
    }

    fn counted(&mut self, tag: u8, bytes: &[u8]) {
        self.out.push(tag);
        self.out.extend_from_slice(&(bytes.len() as u32).to_le_bytes());
        self.out.extend_from_slice(bytes);
    }

    #[inline]
    fn sorted(&mut self, tag: u8, bytes: &[u8]) {
        self.out.push(tag);
        if bytes.iter().fold(true, |plain, &byte| plain & (byte > tag::ESCAPE)) {
            self.out.extend_from_slice(bytes);
            self.out.push(tag::END);
            return;
        }
        for &byte in bytes {
            match byte {
                tag::END | tag::ESCAPE => self.out.extend_from_slice(&[tag::ESCAPE, byte + 1]),
                _ => self.out.push(byte),
            }
        }
        self.out.push(tag::END);
        self.out.extend_from_slice(bytes);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::Value;

    fn pair(values: impl Strategy<Value = Value> + Clone + 'static) -> BoxedStrategy<[Value; 2]> {
        let value = prop_oneof![9 => values, 1 => Just(Value::from(Datum::Null))];
        let list = prop::collection::vec(value.clone(), 0..3).prop_map(|items| {
            Value::build(|p| p.list(|p| p.extend(items.iter().map(Value::datum))))
        });
        prop_oneof![[value.clone(), value], [list.clone(), list]].boxed()
    }

    /// Two values of one type.
    fn comparable() -> impl Strategy<Value = [Value; 2]> {
        let int = (any::<i64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift);
        let double = prop_oneof![prop::num::f64::ANY, Just(0.0), Just(-0.0)];
        let decimal = (int.clone(), 0..30u32).prop_map(|(n, scale)| Decimal::new(n, scale));
        let bytes = prop::collection::vec(prop_oneof![0..3u8, Just(255)], 0..4);
        prop_oneof![
            pair(int.prop_map(|n| Datum::Int(n).into())),
            pair(double.prop_map(|x| Datum::Double(x).into())),
            pair(decimal.prop_map(|d| Value::build(|p| p.decimal(&d.normalized())))),
            pair("[\\x00-\\x02aé]{0,4}|a{185,195}".prop_map(|s| Datum::Str(&s).into())),
            pair(bytes.prop_map(|b| Datum::Bytes(&b).into())),
        ]
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 4000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default()
        })]

        #[test]
        fn keys_read_back_and_order_as_values(values in comparable()) {
            let keys = values.each_ref().map(|value| {
                let mut key = Vec::new();
                Packer::key(&mut key).extend([value.datum(), Datum::Int(7)]);
                key
            });
            prop_assert_eq!(keys[0].cmp(&keys[1]), values[0].datum().cmp(&values[1].datum()));
            let read: Vec<_> = unpack(&keys[0]).collect();
            prop_assert_eq!(read, [values[0].datum(), Datum::Int(7)]);
        }

        #[test]
        fn integers_read_back(bits: i64, shift in 0..64u32) {
            let value = bits >> shift;
            prop_assert_eq!(Value::from(Datum::Int(value)).datum().int(), Some(value));
        }
    }

    #[test]
    fn a_map_is_sorted_and_its_last_duplicate_wins() {
        let [a, b] = ["a", "b"].map(Datum::Str);
        let [one, two, three] = [1, 2, 3].map(Datum::Int);
        let map = Value::build(|packer| {
            let filled = packer.map(|entries| {
                entries.extend([b, one, a, two, b, three]);
                Ok::<_, ()>(())
            });
            filled.unwrap();
        });
        let entries: Vec<_> = map.datum().list().unwrap().entries().collect();
        assert_eq!(entries, [(a, two), (b, three)]);
    }
}
