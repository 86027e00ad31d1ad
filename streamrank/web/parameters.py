"""The parameters that the routes under /v1 share."""

from typing import Annotated

from fastapi import Path, Query
from starlette.convertors import PathConvertor, register_url_convertor

from streamrank.client.connection import LONGEST_WAIT_S
from streamrank.messages.limits import NAME_LENGTH


class _AnyName(PathConvertor):
    """The path arrives decoded, and a board's name may hold slashes and line breaks."""

    regex = "(?s:.+)"


register_url_convertor("name", _AnyName())

Board = Annotated[
    str,
    Path(min_length=1, description='Percent-encoded, "/" included.', json_schema_extra={"example": "snacks"}),
]
Number = Annotated[int, Query(ge=0, le=2**53)]
Wait = Annotated[float, Query(ge=0, le=LONGEST_WAIT_S, description="The most seconds to wait.")]


def name(description: str) -> object:
    return Query(min_length=1, max_length=NAME_LENGTH, description=description)
