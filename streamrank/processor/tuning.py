"""What an operator may tune. Nothing here changes a ranking."""

import os
from typing import Annotated, Self

import msgspec
from msgspec import Meta

from streamrank.errors import StreamrankError


class Tuning(msgspec.Struct, frozen=True, rename=lambda name: f"STREAMRANK_{name.upper()}"):
    """Each field is read from the environment variable STREAMRANK_<FIELD>."""

    # How long a request first waits for its answer.
    request_seconds: Annotated[float, Meta(gt=0, le=86_400)] = 300.0
    # How many new records are worth a checkpoint.
    checkpoint_records: Annotated[int, Meta(ge=1)] = 200_000
    # How long Kafka waits for a silent worker. Brokers refuse less than 6 unless told otherwise.
    session_seconds: Annotated[float, Meta(ge=1, le=1_800)] = 6.0

    @classmethod
    def from_environment(cls) -> Self:
        try:
            return msgspec.convert(dict(os.environ), cls, strict=False)
        except msgspec.ValidationError as error:
            raise StreamrankError(f"bad environment variable: {error}") from None
