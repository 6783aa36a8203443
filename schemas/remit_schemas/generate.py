"""Writes `avro/*.avsc` and `asyncapi.yaml`: `python -m remit_schemas.generate FOLDER`."""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import yaml

from remit_schemas import proto, topics
from remit_schemas.avro import schema_of
from remit_schemas.topics import Kind, Topic

_OVERVIEW = (
    "Values are Avro in Confluent's wire format, registered as <topic>-value. Read with "
    "isolation.level=read_committed. Inputs accept any key or none, and any writer schema that has "
    "the fields without a default. Operations are named from Remit's side."
)


def files() -> dict[str, str]:
    """The text of each generated file, by its path under `schemas/`."""
    generated = {
        f"avro/{topic.name}.avsc": json.dumps(schema_of(topic), indent=2) + "\n"
        for topic in topics.ALL.values()
    }
    return generated | {"asyncapi.yaml": yaml.safe_dump(_asyncapi(), sort_keys=False, width=100)}


def _asyncapi() -> dict[str, Any]:
    public = [topic for topic in topics.ALL.values() if topic.is_public]
    return {
        "asyncapi": "3.1.0",
        "info": {"title": "Remit", "version": version("remit"), "description": _OVERVIEW},
        "defaultContentType": "application/avro",
        "channels": {topic.name: _channel(topic) for topic in public},
        "operations": {
            topic.name: {
                "action": "receive" if topic.kind is Kind.INPUT else "send",
                "channel": {"$ref": f"#/channels/{topic.name}"},
            }
            for topic in public
        },
    }


def _channel(topic: Topic) -> dict[str, Any]:
    config = topic.config()
    retention = f" Retention: {topic.retention_ms // topics.DAY} days." * bool(topic.retention_ms)
    message = {
        "name": topic.record.__name__,
        "payload": {
            "schemaFormat": "application/vnd.apache.avro;version=1.9.0",
            "schema": {"$ref": f"./avro/{topic.name}.avsc"},
        },
        "bindings": {
            "kafka": {
                "schemaIdLocation": "payload",
                "schemaIdPayloadEncoding": "confluent",
                "schemaLookupStrategy": "TopicNameStrategy",
            }
        },
    }
    return {
        "address": topic.name,
        "description": topic.kind.value + retention,
        "messages": {topic.record.__name__: message},
        "bindings": {
            "kafka": {
                "topicConfiguration": {
                    "cleanup.policy": [config["cleanup.policy"]],
                    "retention.ms": int(config["retention.ms"]),
                    "max.message.bytes": int(config["max.message.bytes"]),
                }
            }
        },
    }


if __name__ == "__main__":
    for name, text in files().items():
        path = Path(sys.argv[1], name)
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
    proto.compile_to(proto.DESCRIPTORS, Path(sys.argv[1], "proto"))
