"""What an answer must say beyond the judge's decision: its request's task and pool."""

import msgspec
import orjson

from streamrank.messages import codec
from streamrank.messages.jsonbytes import dumps
from streamrank.messages.outputs import Request, answer_tags
from streamrank.messages.settings import Settings


class _Reference(msgspec.Struct, gc=False):
    board: str | int
    request: str


def request_named(record: bytes) -> tuple[str, str] | None:
    """The board and the id of the request that a record answers."""
    reference = codec.decode_output(record, _Reference) if b'"request"' in record else None
    return None if reference is None else (str(reference.board), reference.request)


def tagged(record: bytes, request: Request, settings: Settings) -> bytes:
    """A valid answer with the tags that it lacks."""
    if not (tags := answer_tags(request, settings)):
        return record
    answer = orjson.loads(record)
    return dumps(answer | {"tags": tags | (answer.get("tags") or {})})
