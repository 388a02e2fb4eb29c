use serde_json::json;

use super::*;

const PROTOBUF: Format = Format::Protobuf;

fn proto3(messages: &str) -> Arc<dyn Registry> {
    registry_with(PROTOBUF, format!("syntax = \"proto3\"; package shop; {messages}"))
}

#[test]
fn the_generated_schema_and_bytes_are_ksqldbs() {
    let registry: Arc<dyn Registry> = Arc::new(EmbeddedRegistry::default());
    let map = Type::map(Type::String, Type::Date);
    let encoding = encoding(PROTOBUF, &[("N", Type::Int), ("S", Type::String), ("M", map)]);
    let bytes = encode(&encoding, &registry, &[Datum::Int(150), Datum::Str(""), Datum::Null]);
    assert_eq!(bytes, b"\0\0\0\0\x01\0\x08\x96\x01");
    assert_eq!(show(&encoding, &registry, b"\0"), r#"[Int(0), Str(""), List([])]"#);
    let text = registry.schema(1).unwrap().unwrap().text;
    assert_eq!(
        text.split_whitespace().collect::<Vec<_>>().join(" "),
        "syntax = \"proto3\"; import \"google/type/date.proto\"; message ConnectDefault1 { \
         int32 N = 1; string S = 2; repeated ConnectDefault2Entry M = 3; \
         message ConnectDefault2Entry { string key = 1; google.type.Date value = 2; } }"
    );
}

#[test]
fn every_kind_of_type_is_inferred_and_written() {
    let registry = proto3(
        "enum E { OFF = 0; ON = 4; }
         message M { E e = 1; sint64 z = 2; fixed32 f = 3; map<int32, string> m = 4;
           oneof pay { string card = 5; int32 cash = 6; } optional bool b = 7; M next = 8;
           google.protobuf.Int32Value w = 9; google.protobuf.Timestamp t = 10;
           google.protobuf.Struct free = 11; }",
    );
    assert_eq!(
        inferred(PROTOBUF, &*registry).unwrap(),
        "PAY_0 STRUCT<CARD STRING, CASH INTEGER>, E STRING, Z BIGINT, F BIGINT, \
         M MAP<STRING, STRING>, B BOOLEAN, W INTEGER, T TIMESTAMP"
    );
    let spelled = json!({"pay_0": {"card": null, "cash": 0}, "e": "ON", "z": -3,
        "f": 4_000_000_000u32, "m": {"7": "x"}, "b": null, "w": 0, "t": -1});
    assert_eq!(respell(PROTOBUF, &*registry, &spelled), spelled);
}

#[test]
fn fields_may_be_split_repeated_unknown_and_in_any_order() {
    let registry = proto3(
        "message M { int32 n = 1; repeated int32 a = 2; P p = 3; } \
         message P { int32 x = 1; int32 y = 2; }",
    );
    let point = Type::Struct(fields(&[("X", Type::Int), ("Y", Type::Int)]));
    let columns = [("N", Type::Int), ("A", Type::array(Type::Int)), ("P", point)];
    let payload = b"\0\x1a\x02\x08\x05\x10\x01\x08\x08\x4b\x08\x01\x4c\x12\x02\x02\x03\x08\x09\x1a\x02\x10\x06";
    assert_eq!(
        show(&encoding(PROTOBUF, &columns), &registry, payload),
        "[Int(9), List([Int(1), Int(2), Int(3)]), List([Int(5), Int(6)])]"
    );
}

#[test]
fn a_full_name_picks_the_message_and_the_path_names_it() {
    let registry = proto3("message A { string s = 1; } message B { int32 N = 1; }");
    let mut encoding = encoding(PROTOBUF, &[("N", Type::Int)]);
    (encoding.schema_id, encoding.full_name) = (Some(1), Some("shop.B".into()));
    let bytes = encode(&encoding, &registry, &[Datum::Int(1)]);
    assert_eq!(bytes, b"\0\0\0\0\x01\x02\x02\x08\x01");
    assert_eq!(show(&encoding, &registry, &bytes[5..]), "[Int(1)]");
    assert_eq!(
        show(&encoding, &registry, b"\x02\x04"),
        "schema 1: the schema has no message at [2]"
    );
    encoding.full_name = Some("C".into());
    assert!(infer_columns(&encoding, &*registry).unwrap_err().to_string().contains("named 'C'"));
}

#[test]
fn imports_are_followed_and_take_no_low_id() {
    let registry = EmbeddedRegistry::default();
    let schema = json!("syntax = 'proto3'; import 'p.proto'; message M { geo.P at = 1; }");
    let import = "syntax = 'proto3'; package geo; message P { double x = 1; }";
    let imports = json!([{"name": "p.proto", "schema": import}]);
    let id = register_spelled(&registry, "t-value", SchemaKind::Protobuf, &schema, &imports, None);
    assert_eq!(id, Ok(1));
    assert_eq!(inferred(PROTOBUF, &registry).unwrap(), "AT STRUCT<X DOUBLE>");
    registry.delete_subject("p.proto").unwrap();
    assert!(matches!(inferred(PROTOBUF, &registry), Err(RegistryError::Unavailable(_))));
}

#[test]
fn deep_schemas_are_refused() {
    let chain: String =
        (0..5000).map(|n| format!("message M{n} {{ M{} m = 1; }}", n + 1)).collect();
    let nested = "message M {".repeat(20_000) + &"}".repeat(20_000);
    for messages in [chain, nested] {
        assert!(matches!(inferred(PROTOBUF, &*proto3(&messages)), Err(RegistryError::Refused(_))));
    }
}
