"""A stand-in for a schema registry, after Confluent's REST reference. It takes any schema."""

import base64
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

PASSWORD = "s3cr/et"


class Registry:
    """While `down`, it answers with status 503."""

    def __init__(self):
        self.schemas, self.subjects, self.down = [], {}, False
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def answer(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                login = base64.b64encode(f"reader:{PASSWORD}".encode()).decode()
                if registry.down:
                    status, reply = 503, {}
                elif self.headers.get("Authorization") != f"Basic {login}":
                    status, reply = 401, {"error_code": 401, "message": "Unauthorized"}
                else:
                    status, reply = registry._reply(self.path, body and json.loads(body))
                self.send_response(status)
                self.send_header("Content-Length", str(len(data := json.dumps(reply).encode())))
                self.end_headers()
                self.wfile.write(data)

            do_GET = do_POST = answer

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        self.plain_url = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.plain_url.replace("//", "//reader:s3cr%2Fet@")

    def client(self):
        from confluent_kafka.schema_registry import SchemaRegistryClient

        login = f"reader:{PASSWORD}"
        return SchemaRegistryClient({"url": self.plain_url, "basic.auth.user.info": login})

    def _reply(self, address, given):
        parts = urlsplit(address)
        match [unquote(each) for each in parts.path.strip("/").split("/")], bool(given):
            case ["subjects", subject, *_], True:
                keys = ("schema", "schemaType", "references")
                schema = {key: given[key] for key in keys if given.get(key) not in (None, "AVRO")}
                self.schemas += [schema] * (schema not in self.schemas)
                number, versions = (
                    self.schemas.index(schema) + 1,
                    self.subjects.setdefault(subject, []),
                )
                versions += [number] * (number not in versions)
                more = {"id": number, "subject": subject, "version": versions.index(number) + 1}
                return 200, schema | more
            case ["schemas", "ids", number], False if 0 < int(number) <= len(self.schemas):
                schema = self.schemas[int(number) - 1]
            case ["subjects", subject, "versions", version], False if subject in self.subjects:
                schema = self.schemas[self.subjects[subject][int(version) - 1] - 1]
            case _:
                return 404, {"error_code": 40403, "message": "Schema not found"}
        serialized = parse_qs(parts.query).get("format") == ["serialized"]
        if schema.get("schemaType") == "PROTOBUF" and not serialized:
            return 200, schema | {"schema": 'syntax = "proto3"; // The source would be here.'}
        return 200, schema

    def close(self):
        self._server.shutdown()
        self._server.server_close()


def serializer(registry, kind, fields, topic="events"):
    """Gives a dict's message, by confluent-kafka's own serializer. `fields` has Avro's types."""
    from confluent_kafka.schema_registry import topic_subject_name_strategy
    from confluent_kafka.serialization import MessageField, SerializationContext

    client, context = registry.client(), SerializationContext(topic, MessageField.VALUE)
    conf = {"subject.name.strategy": topic_subject_name_strategy}
    if kind == "avro":
        from confluent_kafka.schema_registry.avro import AvroSerializer

        listed = [{"name": name, "type": own} for name, own in fields.items()]
        schema = {"type": "record", "name": "Event", "fields": listed}
        write = AvroSerializer(client, json.dumps(schema), conf=conf)
    elif kind == "json":
        from confluent_kafka.schema_registry.json_schema import JSONSerializer

        schema = {"title": "Event", "type": "object", "required": list(fields)}
        write = JSONSerializer(json.dumps(schema), client, conf=conf)
    else:
        from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

        made = _message_class(fields)
        of_message = ProtobufSerializer(made, client, conf)
        return lambda row: of_message(made(**{name: row[name] for name in fields}), context)
    return lambda row: write({name: row[name] for name in fields}, context)


def _message_class(fields):
    """The second type of its file, which imports another that the registry must hold."""
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, timestamp_pb2

    pool, File = descriptor_pool.DescriptorPool(), descriptor_pb2.FileDescriptorProto
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    common = File(name="a/common.proto", package="a", syntax="proto3")
    common.message_type.add(name="Shared")
    needs = [common.name, timestamp_pb2.DESCRIPTOR.name]
    file = File(name="event.proto", package="a", syntax="proto3", dependency=needs)
    file.message_type.add(name="Other")
    event = file.message_type.add(name="Event")
    event.field.add(name="shared", number=99, type="TYPE_MESSAGE", type_name=".a.Shared")
    for number, (name, kind) in enumerate(fields.items(), 1):
        field = event.field.add(name=name, number=number)
        if isinstance(kind, list):
            kind, field.proto3_optional, field.oneof_index = kind[1], True, len(event.oneof_decl)
            event.oneof_decl.add(name=f"_{name}")
        if isinstance(kind, str):
            field.type = f"TYPE_{ {'long': 'int64', 'int': 'int32'}.get(kind, kind).upper() }"
        elif kind["type"] == "array":
            field.type, field.label = f"TYPE_{kind['items'].upper()}", "LABEL_REPEATED"
        elif kind["type"] == "enum":
            field.type, field.type_name = "TYPE_ENUM", f".a.{kind['name']}"
            values = [{"name": each, "number": i} for i, each in enumerate(kind["symbols"])]
            file.enum_type.add(name=kind["name"], value=values)
        else:
            field.type, field.type_name = "TYPE_MESSAGE", ".google.protobuf.Timestamp"
    pool.Add(common)
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("a.Event"))
