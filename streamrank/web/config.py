"""How a gateway is set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from streamrank.web.access import Tokens
from streamrank.web.gallery import Gallery


@dataclass(frozen=True, kw_only=True)
class Config:
    log_url: str
    # Without tokens, whoever reaches the gateway is an admin. Only loopback allows that.
    tokens: Tokens | None
    # Requests a second from one address. 0 is no limit.
    rate_limit: float
    body_bytes: int
    # Other sites whose pages may call the API.
    origins: Sequence[str]
    gallery: Gallery | None
    # Settings for the board behind compere's routes.
    compere_tuning: Mapping[str, Any]
