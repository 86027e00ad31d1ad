"""The AsyncAPI document: the topics that others write and read, seen from streamrank's side."""

from typing import NamedTuple

import msgspec

from streamrank.log.port import RETENTION_MS, TABLES, Topic
from streamrank.messages import outputs
from streamrank.schemas.messages import EVENTS, Schema, definitions

_SCHEMAS = "#/components/schemas/"
_PREFIX = {"description": "The last part of the log's URL.", "default": "streamrank"}


class _Channel(NamedTuple):
    kinds: tuple[type[msgspec.Struct], ...]
    key: str
    description: str


# The other topics are private to streamrank.
CHANNELS = {
    Topic.EVENTS: _Channel(
        EVENTS,
        "The board.",
        "The log, stamped with the broker's append time. A record must be on the partition that Kafka's "
        "default partitioner gives its board, over the partitions that the log was created with "
        "(librdkafka: partitioner=murmur2_random). An event for board `*` is copied to every partition, "
        "with `partitions` set to their number.",
    ),
    Topic.RATINGS: _Channel(
        (outputs.Rating,),
        'The JSON list ["board","entity"], without spaces.',
        "The rating table. A record without a value says that the entity has gone.",
    ),
    Topic.RANKINGS: _Channel(
        (outputs.Ranking,),
        "The board.",
        "Each board's ranking with its leading entries, written after its rating rows. "
        "A record without a value says that the board has gone.",
    ),
    Topic.VIEWS: _Channel(
        (outputs.Ranking,),
        'The JSON list ["board","view"], without spaces.',
        "The ranking of each view, with its leading entries. "
        "A record without a value says that the view has gone.",
    ),
    Topic.TEXTS: _Channel(
        (outputs.Text,),
        'The JSON list ["board","task","entity"], without spaces. The entity is null for a prompt.',
        "Prompts and responses, written before any request that needs them. "
        "A record without a value says that the text was retracted.",
    ),
    Topic.REQUESTS: _Channel(
        (outputs.Request,),
        "The request's id.",
        "Questions for judges, who share them as a consumer group. One left unanswered is sent again.",
    ),
    Topic.REJECTS: _Channel(
        (outputs.Reject,),
        "Names the log and its partition. Do not rely on its form.",
        "The records of the log that were not counted, each with the reason.",
    ),
}


def document() -> Schema:
    return {
        "asyncapi": "3.0.0",
        "info": {
            "title": "streamrank",
            "version": outputs.RELEASE,
            "description": "Comparisons come in. Ratings, rankings and the next questions go out.",
        },
        "defaultContentType": "application/json",
        "servers": {
            "compose": {"host": "localhost:9092", "protocol": "kafka", "description": "deploy/compose.yaml"}
        },
        "channels": {topic.value: _channel(topic, channel) for topic, channel in CHANNELS.items()},
        "operations": {
            topic.value: {
                "action": "receive" if topic is Topic.EVENTS else "send",
                "channel": {"$ref": f"#/channels/{topic}"},
            }
            for topic in CHANNELS
        },
        "components": {"schemas": definitions(_SCHEMAS)},
    }


def _channel(topic: Topic, channel: _Channel) -> Schema:
    key = {"kafka": {"key": {"type": "string", "description": channel.key}}}
    return {
        "address": f"{{prefix}}.{topic}",
        "description": channel.description,
        "parameters": {"prefix": _PREFIX},
        "messages": {
            kind.__name__: {"payload": {"$ref": _SCHEMAS + kind.__name__}, "bindings": key}
            for kind in channel.kinds
        },
        "bindings": {"kafka": {"topicConfiguration": _configuration(topic)}},
    }


def _configuration(topic: Topic) -> Schema:
    if topic in TABLES:
        return {"cleanup.policy": ["compact"]}
    return {"cleanup.policy": ["delete"], "retention.ms": RETENTION_MS.get(topic, -1)}
