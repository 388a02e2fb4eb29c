use freshet_data::{Datum, Decimal, Type, Value};

use super::*;
use crate::{Format, WindowSuffix, decoder};

fn read(encoding: &Encoding, record: impl AsRef<[u8]>) -> String {
    show(&mut *decoder(encoding, &all(encoding), None).unwrap(), &encoding.fields, record.as_ref())
}

fn bare(format: Format, ty: Type) -> Encoding {
    Encoding::key(format, fields(&[("V", ty)]))
}

#[test]
fn json_values_convert_to_their_columns() {
    let point = Type::Struct(fields(&[("X", Type::Int)]));
    let exact = "12345678901234567890123456789012345678901.000000000001";
    for (ty, json, expected) in [
        (Type::Int, r#""12""#, "12"),
        (Type::Int, "1.2e1", "12"),
        (Type::Int, "1.5", "!column V: cannot read 1.5 as INTEGER: it is not a whole number"),
        (Type::Int, "2147483648", "!out of range"),
        (Type::BigInt, "9223372036854775808", "!out of range"),
        (Type::Double, "10000000000", "1.0E10"),
        (Type::Double, "-Infinity", r#""-Infinity""#),
        (Type::Boolean, r#""true""#, "!neither true nor false"),
        (MONEY, "1.500", "1.50"),
        (MONEY, "1.505", "!rounded"),
        (MONEY, "1e6", "!out of range"),
        (Type::AnyDecimal, exact, exact),
        (Type::String, r#"[1.0, "a", {"b": [2, " \""]}]"#, r#""[1.0, a, {\"b\":[2,\" \\\"\"]}]""#),
        (Type::Bytes, r#""YQ""#, r#""YQ==""#),
        (Type::Timestamp, r#""2024-03-09T10:11:12+01:00""#, r#""2024-03-09T09:11:12.000""#),
        (Type::Time, "86400000", "!out of range"),
        (Type::map(Type::String, Type::Int), r#"{"b":1,"a":null}"#, r#"{"a":null,"b":1}"#),
        (Type::array(point), r#"[{"x":true}]"#, "!in field X, it is not a number"),
        (Type::Int, "1 2", "!not JSON"),
        (Type::String, &"[".repeat(100_000), "!200 levels deep"),
    ] {
        check(&read(&bare(Format::Json, ty), json), expected);
    }
}

#[test]
fn ksqldb_habits_are_options() {
    let lossy = |format, ty| Encoding { lossy: true, iso_times: false, ..bare(format, ty) };
    check(&read(&lossy(Format::Json, Type::Int), "-1.9"), "-1");
    check(&read(&lossy(Format::Json, Type::Int), "4294967298"), "2");
    check(&read(&lossy(Format::Json, Type::BigInt), "-18446744073709551619"), "-3");
    check(&read(&lossy(Format::Json, Type::Date), r#""2024-03-09""#), "!only integers");
    for (ty, record, careful, habit) in [
        (Type::Boolean, "yes", "!neither", "false"),
        (Type::String, "\"\"", "\"\"", "null"),
        (Type::Int, "1\n2", "!more than one line", "1"),
        (Type::Int, "1,2", "!2 fields", "!2 fields"),
    ] {
        check(&read(&bare(Format::Delimited, ty.clone()), record), careful);
        check(&read(&lossy(Format::Delimited, ty), record), habit);
    }
}

#[test]
fn only_wanted_columns_are_judged_and_absent_ones_are_reported() {
    let columns = fields(&[("A", Type::Int), ("B", Type::Int), ("C", Type::Int)]);
    let mut reader =
        decoder(&Encoding::value(Format::Json, columns.clone()), &[1, 2], None).unwrap();
    check(&show(&mut *reader, &columns[1..], br#"{"a":"bad","b":1}"#), "1 null");
    assert_eq!(reader.unseen(), [2]);
    check(&show(&mut *reader, &columns[1..], b"[1]"), "!not an object");
}

#[test]
fn endless_new_keys_do_not_confuse_known_ones() {
    let columns = fields(&[("A", Type::Int)]);
    let mut reader = decoder(&Encoding::value(Format::Json, columns.clone()), &[0], None).unwrap();
    for n in 0..3000 {
        let record = format!(r#"{{"{n:01000}":0,"a":{n},"{n}":0}}"#);
        check(&show(&mut *reader, &columns, record.as_bytes()), &n.to_string());
    }
}

#[test]
fn records_are_written_as_ksqldb_writes_them() {
    let columns = fields(&[("S", Type::String), ("D", MONEY), ("T", Type::Date), ("N", Type::Int)]);
    let small = Value::build(|packer| packer.decimal(&Decimal::new(-5, 2)));
    let row = [Datum::Str("#a\"b"), small.datum(), Datum::Int(3), Datum::Null];
    let written = |format| encode(&Encoding::value(format, columns.clone()), &row).unwrap();
    assert_eq!(written(Format::Json), br##"{"S":"#a\"b","D":-0.05,"T":3,"N":null}"##);
    assert_eq!(written(Format::Delimited), br##""#a""b",-0.05,3,"##);
    assert_eq!(encode(&bare(Format::Kafka, Type::Int), &[Datum::Int(258)]).unwrap(), [0, 0, 1, 2]);
    check(&read(&bare(Format::Kafka, Type::BigInt), [0, 0, 1, 2]), "!needs 8 bytes, not 4");
    for format in [Format::Kafka, Format::Json, Format::Delimited] {
        assert_eq!(encode(&bare(format, Type::Int), &[Datum::Null]), None);
    }
}

#[test]
fn only_the_ksqldb_spelling_loses_anything() {
    let nested = Type::Struct(fields(&[("T", Type::Time), ("D", MONEY)]));
    let value = Value::build(|packer| {
        packer.list(|fields| {
            fields.int(1500);
            fields.decimal(&Decimal::new(150, 2));
        });
    });
    for (ty, datum, spelling, expected) in [
        (&Type::Time, Datum::Int(1500), Spelling::KsqlDb, r#""00:00:01""#),
        (&nested, value.datum(), Spelling::KsqlDb, r#"{"T":1500,"D":1.5}"#),
        (&nested, value.datum(), Spelling::Readable, r#"{"T":"00:00:01.500","D":1.50}"#),
    ] {
        let mut text = Vec::new();
        JsonWriter::new(ty, spelling).write(datum, &mut text);
        assert_eq!(String::from_utf8(text).unwrap(), expected);
    }
}

#[test]
fn a_session_key_ends_with_its_end_and_then_its_start() {
    let mut key = b"k".to_vec();
    WindowSuffix::Session.write(1, 2, &mut key);
    assert_eq!(key, b"k\0\0\0\0\0\0\0\x02\0\0\0\0\0\0\0\x01");
    assert_eq!(WindowSuffix::Session.split(&key), Ok((&b"k"[..], 1, 2)));
    assert_eq!(WindowSuffix::Start { size: 5 }.split(&key[..9]), Ok((&b"k"[..], 2, 7)));
    assert!(WindowSuffix::Session.split(&key[..9]).is_err());
}

#[test]
fn formats_refuse_what_they_cannot_hold() {
    for (encoding, part) in [
        (bare(Format::Kafka, Type::Boolean), "does not support type 'BOOLEAN'"),
        (bare(Format::Delimited, Type::array(Type::Int)), "does not support type 'ARRAY'"),
        (bare(Format::Json, Type::array(Type::map(Type::Int, Type::Int))), "STRING keys"),
        (bare(Format::None, Type::Int), "no columns are defined"),
        (Encoding { delimiter: Some('|'), ..bare(Format::Json, Type::Int) }, "[delimiter]"),
    ] {
        assert!(encoding.validate().unwrap_err().0.contains(part), "{part}");
    }
    assert!(bare(Format::Protobuf, Type::Int).set_wrapped(false).is_err());
    assert!(bare(Format::Delimited, Type::Int).set_delimiter("<>").is_err());
}
