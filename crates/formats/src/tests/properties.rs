//! Seeded round trips, a model of key matching, and mutated input. `FRESHET_FUZZ_RUNS` sets the
//! number of cases.

use freshet_data::{Datum, Decimal, Type, Value, unpack};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::{FileLayout, Format, decoder, file_header, infer_file_columns};

fn config() -> ProptestConfig {
    let cases = std::env::var("FRESHET_FUZZ_RUNS").map_or(400, |runs| runs.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

fn scalar() -> impl Strategy<Value = (Type, Value)> {
    let int = |ty: Type| move |value| (ty.clone(), Datum::Int(value).into());
    let decimal = |ty: Type, value: Decimal| (ty, Value::build(|packer| packer.decimal(&value)));
    prop_oneof![
        any::<bool>().prop_map(|value| (Type::Boolean, Datum::Bool(value).into())),
        any::<i32>().prop_map(i64::from).prop_map(int(Type::Int)),
        prop_oneof![any::<i64>(), Just(i64::MIN)].prop_map(int(Type::BigInt)),
        (-700_000..2_900_000i64).prop_map(int(Type::Date)),
        (0..86_400_000i64).prop_map(int(Type::Time)),
        (-1i64 << 45..1 << 47).prop_map(int(Type::Timestamp)),
        prop::num::f64::ANY.prop_map(|value| (Type::Double, Datum::Double(value).into())),
        (-99_999_999..99_999_999).prop_map(move |n| decimal(MONEY, Decimal::new(n, 2))),
        (any::<i128>(), 0..50u32).prop_map(move |(n, scale)| decimal(
            Type::AnyDecimal,
            Decimal::new(n, scale).normalized()
        )),
        "[a\"#,;][ -~\n\r\t\\x00é한]{0,40}".prop_map(|s| (Type::String, Datum::Str(&s).into())),
        "[a-z]{1,5}".prop_map(|s| (Type::Bytes, Datum::Bytes(s.as_bytes()).into())),
        Just((Type::Int, Datum::Null.into())),
    ]
}

fn column() -> impl Strategy<Value = (Type, Value)> {
    scalar().prop_recursive(2, 4, 2, |inner| {
        (inner, 0..3).prop_map(|((ty, value), kind)| {
            let (ty, items) = match kind {
                0 => (Type::array(ty), [value.datum(), Datum::Null]),
                1 => (Type::map(Type::String, ty), [Datum::Str("k\""), value.datum()]),
                _ => (
                    Type::Struct(fields(&[("a", Type::Int), ("B", ty)])),
                    [Datum::Int(1), value.datum()],
                ),
            };
            (ty, Value::build(|packer| packer.list(|list| list.extend(items))))
        })
    })
}

/// An encoding, a row of it, and the row's bytes.
fn record() -> impl Strategy<Value = (Encoding, Vec<Value>, Vec<u8>)> {
    let formats = select(vec![Format::Json, Format::Delimited, Format::Csv, Format::Kafka]);
    (formats, prop::collection::vec(column(), 1..6)).prop_filter_map("null", |(format, columns)| {
        let width = if format == Format::Kafka { 1 } else { usize::MAX };
        let supported = columns.into_iter().filter(|(ty, _)| format.supports(ty)).take(width);
        let (fields, row): (Vec<_>, Vec<_>) = supported
            .zip(0..)
            .map(|((ty, value), n)| (Field::new(format!("C{n}"), ty), value))
            .unzip();
        let encoding = Encoding::value(format, fields);
        let bytes = encode(&encoding, &row.iter().map(Value::datum).collect::<Vec<_>>())?;
        (!row.is_empty()).then_some((encoding, row, bytes))
    })
}

fn reader(encoding: &Encoding) -> Box<dyn Decoder> {
    if encoding.format != Format::Csv {
        return decoder(encoding, &all(encoding), None).unwrap();
    }
    let layout = FileLayout::detect(encoding, &file_header(encoding).unwrap(), false);
    layout.unwrap().unwrap().decoder(&all(encoding)).unwrap()
}

fn mutations() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let pieces = "\" \\ , : { } [ ] \n . - / 0 99999999999 e \\u null 오후 T é".split(' ');
    let piece = select(pieces.map(|piece| piece.as_bytes().to_vec()).collect::<Vec<_>>());
    let inserted = prop_oneof![3 => piece, 1 => prop::collection::vec(any::<u8>(), 0..2)];
    prop::collection::vec((any::<Index>(), 0..3usize, inserted), 1..4)
}

fn mutate(mut bytes: Vec<u8>, mutations: Vec<(Index, usize, Vec<u8>)>) -> Vec<u8> {
    for (index, removed, inserted) in mutations {
        let at = index.index(bytes.len() + 1);
        bytes.splice(at..(at + removed).min(bytes.len()), inserted);
    }
    bytes
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn rows_read_back((encoding, row, bytes) in record()) {
        let read = decode(&mut *reader(&encoding), &bytes).unwrap();
        let expected: Vec<_> = row.iter().map(Value::datum).collect();
        prop_assert_eq!(unpack(&read).collect::<Vec<_>>(), expected);
    }

    #[test]
    fn a_mutated_record_gives_a_row_or_an_error_and_leaves_no_trace(
        (encoding, _, bytes) in record(),
        mutations in mutations(),
    ) {
        let mut reader = reader(&encoding);
        let before = decode(&mut *reader, &bytes);
        let mutated = mutate(bytes.clone(), mutations);
        let outcome = decode(&mut *reader, &mutated);
        if let Ok(row) = &outcome {
            prop_assert_eq!(unpack(row).count(), encoding.fields.len());
        }
        if encoding.format == Format::Json {
            let mut jiter = jiter::Jiter::new(&mutated).with_allow_inf_nan();
            let is_json = jiter.next_skip().and_then(|()| jiter.finish()).is_ok();
            prop_assert_eq!(outcome.is_ok(), is_json && mutated.trim_ascii().starts_with(b"{"));
        }
        prop_assert_eq!(decode(&mut *reader, &bytes), before);
    }

    #[test]
    fn inferred_columns_suit_their_own_mutated_file(
        (encoding, _, bytes) in record().prop_filter("no file", |it| it.0.format.can_wrap()),
        mutations in mutations(),
    ) {
        let file = mutate([file_header(&encoding).unwrap(), bytes].concat(), mutations);
        if let Ok(fields) = infer_file_columns(&encoding, &file) {
            let inferred = Encoding { fields, ..encoding };
            prop_assert_eq!(inferred.validate(), Ok(()));
            if let Ok(Some(layout)) = FileLayout::detect(&inferred, &file, false) {
                let mut reader = layout.decoder(&all(&inferred)).unwrap();
                if let Ok(row) = decode(&mut *reader, &file[layout.data_offset as usize..]) {
                    prop_assert_eq!(unpack(&row).count(), inferred.fields.len());
                }
            }
        }
    }

    #[test]
    fn json_keys_match_as_in_the_model(
        records in prop::collection::vec((prop::collection::vec("[abcxABD]", 0..6), " ?"), 1..6),
    ) {
        let names = ["A", "B", "b", "C", "D"];
        let mut reader = reader(&Encoding::value(Format::Json, fields(&names.map(|n| (n, Type::Int)))));
        for (keys, gap) in records {
            let members: Vec<_> = keys.iter().zip(0..).map(|(k, n)| format!("{gap}\"{k}\":{gap}{n}")).collect();
            let row = decode(&mut *reader, format!("{{{}{gap}}}", members.join(",")).as_bytes()).unwrap();
            let expected = names.map(|name| {
                let exact = keys.iter().rposition(|key| key == name);
                let found = exact.or(keys.iter().rposition(|key| key.to_uppercase() == name));
                found.map_or(Datum::Null, |at| Datum::Int(at as i64))
            });
            prop_assert_eq!(unpack(&row).collect::<Vec<_>>(), expected);
        }
    }
}
