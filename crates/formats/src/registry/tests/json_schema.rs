use serde_json::json;

use super::*;

const JSON_SR: Format = Format::JsonSr;

#[test]
fn a_map_is_written_as_an_array_of_entries() {
    let registry = EmbeddedRegistry::default();
    let encoding =
        encoding(JSON_SR, &[("M", Type::map(Type::String, Type::Int)), ("B", Type::Bytes)]);
    let bytes = from_spelling(&encoding, &json!({"m": {"a": 1}}), &registry).unwrap().unwrap();
    assert_eq!(&bytes[5..], br#"{"M":[{"key":"a","value":1}],"B":null}"#);
    assert_eq!(inferred(JSON_SR, &registry).unwrap(), "M MAP<STRING, INTEGER>, B BYTES");
}

#[test]
fn every_kind_of_type_is_inferred_and_written() {
    let schema = json!({"type": "object", "required": ["n"], "properties": {
        "n": {"type": "integer", "default": 3},
        "x": {"type": ["number", "null"]},
        "e": {"enum": ["a", "b"]},
        "at": {"$ref": "#/$defs/place"},
        "tags": {"type": "object", "additionalProperties": {"type": "string"}},
        "either": {"oneOf": [{"type": "string"}, {"type": "boolean"}]},
        "next": {"$ref": "#"},
    }, "$defs": {"place": {"properties": {"city": {"type": "string"}}}}});
    let registry = registry_with(JSON_SR, schema);
    assert_eq!(
        inferred(JSON_SR, &*registry).unwrap(),
        "N BIGINT, X DOUBLE, E STRING, AT STRUCT<CITY STRING>, TAGS MAP<STRING, STRING>"
    );
    let spelled = json!({"at": {"city": "Oslo"}, "tags": {"k": "v"}});
    let bytes = from_spelling(&encoding(JSON_SR, &[]), &spelled, &*registry).unwrap().unwrap();
    assert_eq!(&bytes[5..], br#"{"n":3,"x":null,"at":{"city":"Oslo"},"tags":{"k":"v"}}"#);
}
