use serde_json::json;

use super::*;

const AVRO: Format = Format::Avro;

fn record(name: &str, fields: &[(&str, Value)]) -> Value {
    let fields: Vec<_> =
        fields.iter().map(|(name, ty)| json!({"name": name, "type": ty})).collect();
    json!({"type": "record", "name": name, "fields": fields})
}

#[test]
fn the_generated_schema_and_bytes_are_ksqldbs() {
    let registry: Arc<dyn Registry> = Arc::new(EmbeddedRegistry::default());
    let inner = Type::Struct(fields(&[("N", Type::Int)]));
    let encoding = encoding(AVRO, &[("A.B", Type::BigInt), ("S", Type::String), ("R", inner)]);
    let bytes = encode(&encoding, &registry, &[Datum::Int(-65), Datum::Str("hi"), Datum::Null]);
    assert_eq!(bytes, b"\0\0\0\0\x01\x02\x81\x01\x02\x04hi\0");
    assert_eq!(show(&encoding, &registry, &bytes[5..]), r#"[Int(-65), Str("hi"), Null]"#);
    let schema: Value = registry.schema(1).unwrap().unwrap().text.parse().unwrap();
    assert_eq!(schema["namespace"], "io.confluent.ksql.avro_schemas");
    assert_eq!(
        schema["fields"][0],
        json!({"name": "A_B", "type": ["null", "long"], "default": null})
    );
    assert_eq!(schema["fields"][2]["type"][1]["name"], "KsqlDataSourceSchema_R");
}

#[test]
fn fields_match_by_name_and_a_wrong_type_spoils_one_column() {
    let written = [("x", json!("string")), ("n", json!("long")), ("f", json!("float"))];
    let registry = registry_with(AVRO, record("R", &written));
    let columns = [("F", Type::String), ("NEW", Type::Int), ("N", Type::Int), ("X", Type::String)];
    let payload = [b"\x02a\x06".as_slice(), &1.1f32.to_le_bytes()].concat();
    assert_eq!(
        show(&encoding(AVRO, &columns), &registry, &payload),
        r#"[Str("1.1"), Null, Invalid("column N: cannot read BIGINT as INTEGER"), Str("a")]"#
    );
}

#[test]
fn one_decoder_follows_a_schema_as_it_evolves() {
    let registry = registry_with(AVRO, record("R", &[("id", json!("int"))]));
    let text = record("R", &[("note", json!("string")), ("id", json!("long"))]).to_string();
    let newer = Schema { kind: SchemaKind::Avro, text, references: Vec::new() };
    let encoding = encoding(AVRO, &[("ID", Type::BigInt), ("NOTE", Type::String)]);
    let mut decoder = crate::decoder(&encoding, &[0], Some(&registry)).unwrap();
    let (old, new, mut rows) = (b"\0\0\0\0\x01\x02", b"\0\0\0\0\x02\x02a\x04", Vec::new());
    let unknown = decoder.decode(new, &mut Packer::row(&mut rows));
    assert!(matches!(unknown, Err(DecodeError::Malformed(why)) if why.ends_with("id 2")));
    registry.register("t-value", &newer).unwrap();
    for bytes in [&old[..], new, old] {
        decoder.decode(bytes, &mut Packer::row(&mut rows)).unwrap();
    }
    assert!(unpack(&rows).eq([1, 2, 1].map(Datum::Int)));
}

#[test]
fn every_kind_of_type_is_inferred_and_written() {
    let money = json!({"type": "fixed", "name": "M", "size": 4, "logicalType": "decimal",
        "precision": 6, "scale": 2});
    let written = [
        ("e", json!({"type": "enum", "name": "E", "symbols": ["ON", "OFF"]})),
        ("again", json!(["null", "E"])),
        ("m", money),
        ("u", json!(["null", "int", "string"])),
        ("tags", json!({"type": "map", "values": "boolean"})),
        ("next", json!(["null", "R"])),
    ];
    let registry = registry_with(AVRO, record("R", &written));
    assert_eq!(
        inferred(AVRO, &*registry).unwrap(),
        "E STRING, AGAIN STRING, M DECIMAL(6, 2), U STRUCT<INT INTEGER, STRING STRING>, \
         TAGS MAP<STRING, BOOLEAN>"
    );
    let spelled = json!({"e": "OFF", "again": "ON", "m": -1.25, "u": {"int": null, "string": "s"},
        "tags": {"a": true}});
    assert_eq!(respell(AVRO, &*registry, &spelled), spelled);
}

#[test]
fn microseconds_become_milliseconds() {
    let micros = json!({"type": "long", "logicalType": "timestamp-micros"});
    let registry = registry_with(AVRO, record("R", &[("t", micros)]));
    assert_eq!(
        show(&encoding(AVRO, &[("T", Type::Timestamp)]), &registry, b"\xa0\x1f"),
        "[Int(2)]"
    );
}

#[test]
fn a_default_stands_in_for_a_null_that_is_not_allowed() {
    let mut schema = record("R", &[("a", json!("long")), ("b", json!("int"))]);
    schema["fields"][0]["default"] = json!(9);
    let registry = registry_with(AVRO, schema);
    assert_eq!(respell(AVRO, &*registry, &json!({"B": "4"})), json!({"a": 9, "b": 4}));
    let refused = from_spelling(&encoding(AVRO, &[]), &json!({}), &*registry).unwrap_err();
    assert_eq!(refused.to_string(), "field b: the schema allows no NULL here");
}

#[test]
fn recursion_is_skipped_up_to_a_limit() {
    let registry =
        registry_with(AVRO, record("L", &[("next", json!(["null", "L"])), ("n", json!("int"))]));
    let encoding = encoding(AVRO, &[("N", Type::Int)]);
    assert_eq!(show(&encoding, &registry, b"\x02\0\x02\x04"), "[Int(2)]");
    assert!(show(&encoding, &registry, &[2; 100_000]).contains("nests more than"));
}

#[test]
fn blocks_may_state_their_size_but_not_claim_endless_items() {
    let of = |items: &str| {
        registry_with(AVRO, record("R", &[("a", json!({"type": "array", "items": items}))]))
    };
    let encoding = encoding(AVRO, &[("A", Type::array(Type::Int))]);
    assert_eq!(show(&encoding, &of("int"), b"\x01\x02\x02\x02\x04\0"), "[List([Int(1), Int(2)])]");
    assert!(
        show(&encoding, &of("null"), b"\xfe\xff\xff\xff\xff\x7f\0").contains("far more values")
    );
}

#[test]
fn a_schema_that_doubles_at_each_level_is_refused() {
    let mut schema = record("R0", &[]);
    for level in 1..35 {
        schema =
            record(&format!("R{level}"), &[("a", schema), ("b", json!(format!("R{}", level - 1)))]);
    }
    let refused = inferred(AVRO, &*registry_with(AVRO, schema)).unwrap_err();
    assert!(refused.to_string().contains("expands to more than"));
}

#[test]
fn defaults_of_unions_maps_and_records_are_written() {
    let inner = json!({"type": "record", "name": "I", "fields": [
        {"name": "s", "type": ["null", "string"], "default": "x"}]});
    let mut schema = record("R", &[("m", json!({"type": "map", "values": inner}))]);
    schema["fields"][0]["default"] = json!({"k": {}});
    let written = respell(AVRO, &*registry_with(AVRO, schema), &json!({}));
    assert_eq!(written, json!({"m": {"k": {"s": "x"}}}));
}

#[test]
fn a_long_name_that_is_used_many_times_is_refused() {
    let mut uses = vec![("first", record("Big", &[(&"n".repeat(1 << 20), json!("int"))]))];
    uses.resize(1000, ("again", json!("Big")));
    let refused = inferred(AVRO, &*registry_with(AVRO, record("R", &uses))).unwrap_err();
    assert!(refused.to_string().contains("more than 64 MiB"));
}
