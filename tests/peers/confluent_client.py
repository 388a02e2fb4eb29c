#!/usr/bin/env python3
"""Confluent's Python serializers, as the other side of a topic.

`write` sends two parcels in a format; `read` prints the values of a topic as JSON lines.
"""

import argparse
import json
from typing import Any

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer, AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer, JSONSerializer
from confluent_kafka.schema_registry.protobuf import (
    ProtobufDeserializer,
    ProtobufSerializer,
)
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import (  # type: ignore[import-untyped]
    descriptor_pb2,
    descriptor_pool,
    json_format,
    message_factory,
)

PARCELS = [
    {"label": "crème", "grams": -7, "price": 2.5, "stops": ["Oslo", "Riga"]},
    {"label": "tea", "grams": 2_000_000_000, "price": 0.125, "stops": ["Cork"]},
]
AVRO = {
    "type": "record",
    "name": "Parcel",
    "fields": [
        {"name": "label", "type": ["null", "string"]},
        {"name": "grams", "type": "int"},
        {"name": "price", "type": "double"},
        {"name": "stops", "type": {"type": "array", "items": "string"}},
    ],
}
JSON_SCHEMA = {
    "title": "Parcel",
    "type": "object",
    "properties": {
        "label": {"type": "string"},
        "grams": {"type": "integer"},
        "price": {"type": "number"},
        "stops": {"type": "array", "items": {"type": "string"}},
    },
}


def parcel_message() -> Any:
    """The second message of its file, so that its records have a path to it."""
    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="parcel.proto", syntax="proto3")
    file.message_type.add(name="Unused")
    add = file.message_type.add(name="Parcel").field.add
    add(name="label", number=1, type=field.TYPE_STRING, label=field.LABEL_OPTIONAL)
    add(name="grams", number=2, type=field.TYPE_INT32, label=field.LABEL_OPTIONAL)
    add(name="price", number=3, type=field.TYPE_DOUBLE, label=field.LABEL_OPTIONAL)
    add(name="stops", number=4, type=field.TYPE_STRING, label=field.LABEL_REPEATED)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Parcel"))


def serializer(format: str, registry: SchemaRegistryClient) -> Any:
    if format == "AVRO":
        return AvroSerializer(registry, json.dumps(AVRO))
    if format == "JSON_SR":
        return JSONSerializer(json.dumps(JSON_SCHEMA), registry)
    message = parcel_message()
    serialize = ProtobufSerializer(message, registry)
    return lambda value, context: serialize(message(**value), context)


def deserializer(format: str, registry: SchemaRegistryClient) -> Any:
    if format == "AVRO":
        return AvroDeserializer(registry)
    if format == "JSON_SR":
        return JSONDeserializer(None, schema_registry_client=registry)
    deserialize = ProtobufDeserializer(parcel_message())
    return lambda data, context: json_format.MessageToDict(deserialize(data, context))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["write", "read"])
    for name in ("broker", "registry", "format", "topic"):
        parser.add_argument(name)
    args = parser.parse_args()
    registry = SchemaRegistryClient({"url": args.registry})
    context = SerializationContext(args.topic, MessageField.VALUE)
    if args.action == "write":
        serialize = serializer(args.format, registry)
        producer = Producer({"bootstrap.servers": args.broker})
        for parcel in PARCELS:
            producer.produce(args.topic, serialize(parcel, context))
        assert producer.flush(60) == 0
        return
    deserialize = deserializer(args.format, registry)
    settings = {"group.id": args.topic, "enable.partition.eof": True}
    consumer = Consumer({"bootstrap.servers": args.broker, **settings})
    consumer.assign([TopicPartition(args.topic, 0, 0)])
    while (record := consumer.poll(60)) is not None:
        if error := record.error():
            assert error.code() == KafkaError._PARTITION_EOF, error
            break
        print(json.dumps(deserialize(record.value(), context)))
    consumer.close()


if __name__ == "__main__":
    main()
