//! Random rows of random types: they read back, and no mutation of them or their schema panics.

use freshet_data::Decimal;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use super::*;
use crate::Nullable;

fn config() -> ProptestConfig {
    let cases = std::env::var("FRESHET_FUZZ_RUNS").map_or(150, |runs| runs.parse().unwrap());
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(4),
        failure_persistence: None,
        ..Default::default()
    }
}

fn columns(types: impl Strategy<Value = Type>) -> impl Strategy<Value = Vec<Field>> {
    let named = |(index, ty)| Field::new(format!("C{index}"), ty);
    prop::collection::vec(types, 1..5)
        .prop_map(move |all| all.into_iter().enumerate().map(named).collect())
}

fn encodings() -> impl Strategy<Value = Encoding> {
    use Type::*;
    let decimals = [Decimal { precision: 21, scale: 3 }, Decimal { precision: 70, scale: 40 }];
    let scalars = [Boolean, Int, BigInt, Double, String, Bytes, Date, Time, Timestamp];
    let types = select([&scalars[..], &decimals].concat()).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(Type::array),
            inner.clone().prop_map(|value| Type::map(String, value)),
            columns(inner).prop_map(Struct),
        ]
    });
    let formats =
        select(vec![Format::Avro, Format::JsonSr, Format::Protobuf, Format::ProtobufNoSr]);
    let nullable = select(vec![Nullable::Optional, Nullable::Wrapper]);
    (formats, columns(types), nullable)
        .prop_map(|(format, fields, nullable)| {
            let nullable = format.is_protobuf().then_some(nullable);
            Encoding { fields, nullable, ..encoding(format, &[]) }
        })
        .prop_filter("Protobuf has no nested arrays", |own| Layout::generate(own).is_ok())
}

/// Packs a value from `noise`. Protobuf keeps no NULL array, map or item.
fn fill(
    ty: &Type,
    protobuf: bool,
    nullable: bool,
    noise: &mut dyn FnMut() -> i64,
    out: &mut Packer<'_>,
) {
    let collection = matches!(ty, Type::Array(_) | Type::Map(..));
    if nullable && !(protobuf && collection) && noise() % 7 == 1 {
        return out.null();
    }
    let bits = noise();
    match ty {
        Type::Boolean => out.bool(bits % 2 == 0),
        Type::Int => out.int((bits as i32).into()),
        Type::Date => out.int(bits % 700_000),
        Type::Time => out.int(bits.rem_euclid(86_400_000)),
        Type::Double => out.double(f64::from_bits(bits as u64)),
        Type::String => out.str(&"é\"\0".repeat(bits.rem_euclid(50) as usize)),
        Type::Bytes => out.bytes(&bits.to_le_bytes()[bits.rem_euclid(9) as usize..]),
        Type::Decimal { precision, scale } => {
            out.decimal(&Decimal::new(Decimal::power_of_ten(precision - 21) * bits, *scale));
        }
        Type::Array(item) => out.list(|out| {
            (0..bits & 3).for_each(|_| fill(item, protobuf, !protobuf, noise, out));
        }),
        Type::Map(_, value) => out.list(|out| {
            for key in &["", "a", "b"][..bits as usize & 3] {
                out.str(key);
                fill(value, protobuf, true, noise, out);
            }
        }),
        Type::Struct(fields) => out.list(|out| {
            fields.iter().for_each(|field| fill(&field.ty, protobuf, true, noise, out));
        }),
        _ => out.int(bits),
    }
}

/// An encoding and a packed row of it.
fn rows() -> impl Strategy<Value = (Encoding, Vec<u8>)> {
    let noise = (any::<i64>(), 0..64u32).prop_map(|(bits, shift)| bits >> shift);
    (encodings(), prop::collection::vec(noise, 41)).prop_map(|(encoding, noise)| {
        let (mut noise, mut row) = (noise.into_iter().cycle(), Vec::new());
        for field in &encoding.fields {
            let (next, protobuf) = (&mut || noise.next().unwrap(), encoding.format.is_protobuf());
            fill(&field.ty, protobuf, true, next, &mut Packer::row(&mut row));
        }
        (encoding, row)
    })
}

type Edit = (Index, u8, u8);

fn mutate(bytes: &[u8], edits: &[Edit]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    for &(place, kind, byte) in edits {
        let at = place.index(bytes.len() + 1);
        let end = bytes.len().min(at + 1 + usize::from(byte % 8));
        match kind % 5 {
            0 => bytes.truncate(at),
            1 => drop(bytes.drain(at..end)),
            2 => drop(bytes.splice(at..at, vec![0xff; usize::from(byte % 10)])),
            3 => bytes.insert(at, byte),
            _ => bytes.get_mut(at).into_iter().for_each(|old| *old ^= 1 << (byte % 8)),
        }
    }
    bytes
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn rows_read_back_in_any_order_and_part((encoding, row) in rows(), mask: u8) {
        let registry: Arc<dyn Registry> = Arc::new(EmbeddedRegistry::default());
        let mut row: Vec<_> = unpack(&row).collect();
        let bytes = encode(&encoding, &registry, &row);
        let spelled = to_spelling(&encoding, &bytes, &*registry).unwrap();
        let respelled = from_spelling(&encoding, &spelled, &*registry).unwrap().unwrap();
        let read = decode(&encoding, &registry, &respelled).unwrap();
        prop_assert_eq!(&unpack(&read).collect::<Vec<_>>(), &row);

        let mut other = encoding.clone();
        if encoding.format.needs_registry() {
            prop_assert_eq!(&infer_columns(&encoding, &*registry).unwrap(), &encoding.fields);
            other.fields.reverse();
            row.reverse();
        }
        let wanted: Vec<_> = (0..row.len()).filter(|at| mask >> at & 1 == 1).collect();
        let (mut decoder, mut read) = (crate::decoder(&other, &wanted, Some(&registry)).unwrap(), Vec::new());
        decoder.decode(&bytes, &mut Packer::row(&mut read)).unwrap();
        prop_assert!(unpack(&read).eq(wanted.iter().map(|&at| row[at])));
    }

    #[test]
    fn a_mutated_record_gives_a_whole_row_or_is_malformed(
        (encoding, row) in rows(),
        mutations in prop::collection::vec(any::<[Edit; 2]>(), 40),
    ) {
        let registry: Arc<dyn Registry> = Arc::new(EmbeddedRegistry::default());
        let bytes = encode(&encoding, &registry, &unpack(&row).collect::<Vec<_>>());
        let wanted = Vec::from_iter(0..encoding.fields.len());
        let mut decoder = crate::decoder(&encoding, &wanted, Some(&registry)).unwrap();
        for edits in mutations {
            let mut read = Vec::new();
            match decoder.decode(&mutate(&bytes, &edits), &mut Packer::row(&mut read)) {
                Ok(()) => prop_assert_eq!(unpack(&read).count(), wanted.len()),
                Err(error) => prop_assert!(matches!(error, DecodeError::Malformed(_))),
            }
        }
    }

    #[test]
    fn a_mutated_schema_gives_a_whole_row_or_is_malformed((encoding, row) in rows(), edit: Edit) {
        let registry: Arc<dyn Registry> = Arc::new(EmbeddedRegistry::default());
        let bytes = encode(&encoding, &registry, &unpack(&row).collect::<Vec<_>>());
        let text = mutate(Layout::generate(&encoding).unwrap().0.text.as_bytes(), &[edit]);
        let registry = registry_with(encoding.format, String::from_utf8_lossy(&text));
        match decode(&encoding, &registry, &bytes) {
            Ok(read) => prop_assert_eq!(unpack(&read).count(), encoding.fields.len()),
            Err(error) => prop_assert!(matches!(error, DecodeError::Malformed(_))),
        }
    }
}
