use serde_json::json;

use super::*;

#[test]
fn a_source_keeps_the_subjects_schema_and_a_sink_adds_its_own() {
    let registry = registry_with(Format::Avro, "long");
    let encoding = encoding(Format::Avro, &[("N", Type::Int)]);
    let latest = || registry.version("t-value", None).unwrap().unwrap().version;
    register_source(&encoding, &*registry).unwrap();
    assert_eq!(latest(), 1);
    register_sink(&encoding, &*registry).unwrap();
    register_sink(&encoding, &*registry).unwrap();
    assert_eq!(latest(), 2);
}

#[test]
fn a_stated_schema_keeps_its_case_and_must_start_with_the_columns() {
    let members = json!([{"name": "a", "type": "int"}, {"name": "b", "type": ["null", "int"]}]);
    let registry =
        registry_with(Format::Avro, json!({"type": "record", "name": "R", "fields": members}));
    let stated = |columns: &[_]| Encoding { schema_id: Some(1), ..encoding(Format::Avro, columns) };
    let own = [("a", Type::Int), ("b", Type::Int)];
    assert_eq!(infer_columns(&stated(&[]), &*registry), Ok(fields(&own)));
    assert_eq!(encode(&stated(&own[..1]), &registry, &[Datum::Int(1)]), b"\0\0\0\0\x01\x02\0");
    for column in [("b", Type::Int), ("A", Type::Int), ("a", Type::BigInt)] {
        let refused = check_schema(&stated(&[column]), Some(&*registry)).unwrap_err();
        assert!(refused.to_string().contains("changed, missing or reordered"));
    }
}

#[test]
fn a_bare_key_is_named_rowkey_and_its_record_after_the_relation() {
    let registry = registry_with(Format::Avro, "long");
    let mut key =
        Encoding { subject: Some("t-value".into()), ..Encoding::key(Format::Avro, vec![]) };
    assert_eq!(infer_columns(&key, &*registry), Ok(fields(&[("ROWKEY", Type::BigInt)])));
    name_key_record(&mut key, "ORDER_LOG");
    assert_eq!(key.full_name.unwrap(), "io.confluent.ksql.avro_schemas.OrderLogKey");
}

#[test]
fn what_a_format_cannot_hold_is_refused() {
    let registry = registry_with(Format::Avro, "long");
    let grid = Type::array(Type::array(Type::Int));
    for (format, column, why) in [
        (Format::Avro, ("9LIVES", Type::Int), "Illegal initial character"),
        (Format::Avro, ("D", Type::AnyDecimal), "needs a precision"),
        (Format::Protobuf, ("A B", Type::Int), "Illegal character"),
        (Format::ProtobufNoSr, ("G", grid), "cannot hold arrays"),
    ] {
        let refused = check_schema(&encoding(format, &[column]), Some(&*registry)).unwrap_err();
        assert!(refused.to_string().contains(why), "{refused}");
    }
    let unset = check_schema(&encoding(Format::JsonSr, &[("N", Type::Int)]), None).unwrap_err();
    assert!(unset.to_string().contains("ksql.schema.registry.url"));
    assert!(inferred(Format::Avro, &*registry).unwrap_err().to_string().contains("WRAP_SINGLE"));
    assert!(inferred(Format::Protobuf, &*registry).unwrap_err().to_string().contains("is Avro"));
}

#[test]
fn the_embedded_registry_reopens_and_refuses_a_later_version() {
    let directory = tempfile::tempdir().unwrap();
    let open = || EmbeddedRegistry::open(directory.path());
    let schema =
        |text: &str| Schema { kind: SchemaKind::Avro, text: text.into(), references: vec![] };
    assert_eq!(open().unwrap().register("s", &schema("\"int\"")), Ok(1));
    assert_eq!(open().unwrap().register("s", &schema("\"long\"")), Ok(2));
    assert_eq!(open().unwrap().schema(1), Ok(Some(schema("\"int\""))));
    assert!(open().unwrap().register_as("s", &schema("\"float\""), Some(2)).is_err());
    std::fs::write(directory.path().join("schemas.json"), r#"{"version":2,"contents":0}"#).unwrap();
    assert!(open().is_err_and(|error| error.to_string().contains("has version 2")));
}

#[test]
fn a_key_with_no_column_is_ignored() {
    let (registry, key) =
        (registry_with(Format::Avro, "long"), Encoding::key(Format::Avro, vec![]));
    assert_eq!(decode(&key, &registry, b"junk"), Ok(Vec::new()));
    assert_eq!(encode(&key, &registry, &[]), b"");
}
