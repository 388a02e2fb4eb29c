use freshet_data::Value;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use super::*;
use crate::registry::{EmbeddedRegistry, SchemaKind, from_spelling, register_spelled};

fn encoding(format: Format) -> Encoding {
    let fields = vec![Field::new("ID", Type::Int), Field::new("AT", Type::Timestamp)];
    Encoding { subject: Some("t-value".into()), ..Encoding::value(format, fields) }
}

fn decode(decoder: &mut ChangeDecoder, bytes: &[u8]) -> Result<(Effect, Vec<Value>), DecodeError> {
    let mut row = Vec::new();
    let effect = decoder.decode(bytes, &mut Packer::row(&mut row))?;
    Ok((effect, unpack(&row).map(Value::from).collect()))
}

#[test]
fn events_are_read_in_every_format_of_the_registry() {
    let micros = "io.debezium.time.MicroTimestamp";
    let row = json!({"type": "record", "name": "Value", "fields": [
        {"name": "id", "type": "int"},
        {"name": "at", "type": ["null", {"type": "long", "connect.name": micros}]}]});
    let avro = json!({"type": "record", "name": "Envelope", "fields": [
        {"name": "before", "type": ["null", row]},
        {"name": "after", "type": ["null", "Value"]},
        {"name": "op", "type": "string"}]});
    let row = json!({"oneOf": [{"type": "null"}, {"type": "object", "properties": {
        "id": {"type": "integer"}, "at": {"type": "integer", "title": micros}}}]});
    let json_schema = json!({"type": "object", "properties": {
        "before": row, "after": row, "op": {"type": "string"}}});
    let protobuf = json!(
        "syntax = \"proto3\"; message Envelope { Value before = 1; Value after = 2; string op = 3;
         message Value { int32 id = 1; int64 at = 2; } }"
    );
    for (format, schema, millis) in [
        (Format::Avro, avro, 5),
        (Format::JsonSr, json_schema, 5),
        (Format::Protobuf, protobuf, 5_001),
    ] {
        let (registry, encoding) = (EmbeddedRegistry::default(), encoding(format));
        let kind = SchemaKind::of(format).unwrap();
        register_spelled(&registry, "t-value", kind, &schema, &json!(null), None).unwrap();
        let registry: Arc<dyn Registry> = Arc::new(registry);
        let mut decoder = ChangeDecoder::new(&encoding, &[0, 1], Some(&registry)).unwrap();
        let mut read = |event| {
            decode(&mut decoder, &from_spelling(&encoding, &event, &*registry).unwrap().unwrap())
        };
        let (row, values) = (json!({"id": 7, "at": 5_001}), [7, millis].map(Datum::Int));
        let created = read(json!({"op": "c", "after": row}));
        assert_eq!(created, Ok((Effect::Upsert, values.map(Value::from).into())), "{format}");
        let deleted = read(json!({"op": "d", "before": row}));
        assert_eq!(deleted, Ok((Effect::Delete, vec![Datum::Null.into(); 2])), "{format}");
        assert!(read(json!({"op": "t"})).unwrap_err().to_string().contains("truncated"));
    }
}

const WRAPPED: &str = r#"{"schema":{"fields":[{"field":"after","fields":[{"field":"at","name":"io.debezium.time.NanoTimestamp"}]}]},"payload":{"before":null,"after":{"id":1,"at":2000000},"op":"u"}}"#;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: std::env::var("FRESHET_FUZZ_RUNS").map_or(400, |runs| runs.parse().unwrap()),
        rng_seed: RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_mutated_event_gives_a_whole_row_or_an_error(
        edits in prop::collection::vec((0..WRAPPED.len(), 0..WRAPPED.len()), 1..4),
        is_key: bool,
    ) {
        let mut bytes = WRAPPED.as_bytes().to_vec();
        edits.into_iter().for_each(|(to, from)| bytes[to] = bytes[from]);
        let encoding = Encoding { is_key, ..encoding(Format::Json) };
        let mut decoder = ChangeDecoder::new(&encoding, &[0, 1], None).unwrap();
        prop_assert!(decode(&mut decoder, &bytes).map_or(true, |(_, row)| row.len() == 2));
    }
}
