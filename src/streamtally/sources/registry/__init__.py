"""Avro, Protobuf and JSON Schema messages, whose schemas a registry holds."""
