"""Who is calling: tokens, and the cookies that a browser gets for them."""

import hmac
import re
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Literal, NamedTuple, Self

import msgspec

from streamrank.errors import StreamrankError

Role = Literal["reader", "voter", "admin"]
ROLES: tuple[Role, ...] = ("reader", "voter", "admin")

_SHORTEST_TOKEN = 16
_TOKEN = re.compile(
    rf"(?:(?P<judge>[^:]{{1,100}}):)?(?P<secret>[\w.~+/=-]{{{_SHORTEST_TOKEN},}})(?:@(?P<pool>[^:]+))?",
    re.ASCII,
)


class Voter(NamedTuple):
    # The name that their votes carry.
    judge: str
    pool: str | None


@dataclass(frozen=True, slots=True)
class Caller:
    roles: frozenset[Role] = frozenset()
    # None for an admin, who may name any judge and any pool.
    voter: Voter | None = None

    def may(self, role: Role) -> bool:
        return role in self.roles or "admin" in self.roles


STRANGER, OWNER = Caller(), Caller(frozenset({"admin"}))


@dataclass(frozen=True)
class Token:
    role: Role
    secret: str
    # Set when the token is one person's.
    judge: str | None = None
    pool: str | None = None

    def voter(self, visitor: str) -> Voter | None:
        return Voter(self.judge or f"voter-{visitor}", self.pool) if self.role == "voter" else None


class Tokens:
    """Holds no state but the tokens, so every copy of the gateway that has them agrees."""

    def __init__(self, given: Mapping[Role, Sequence[str]]) -> None:
        """Each is TOKEN. A voter's may have NAME: before it and @POOL after it."""
        self._tokens = [_parse(role, text.strip()) for role in ROLES for text in given.get(role, ())]
        if len({token.secret for token in self._tokens}) < len(self._tokens):
            raise StreamrankError("the same token is given twice: each role and each voter needs its own")
        if self.shared("admin") is None and given.get("voter"):
            raise StreamrankError("voter tokens need an admin token too: it signs the voters' identities")
        # Not the voters' own token, with which they could sign any identity.
        self._key = (self.shared("admin") or "").encode()

    @classmethod
    def from_environment(cls, environ: Mapping[str, str]) -> Self | None:
        """STREAMRANK_ADMIN_TOKEN and its like, each a list with commas. Not flags, which `ps` shows."""
        texts = {role: environ.get(f"STREAMRANK_{role.upper()}_TOKEN", "").strip() for role in ROLES}
        given = {role: text.split(",") for role, text in texts.items() if text}
        return cls(given) if given else None

    @classmethod
    def generated(cls, file: Path | None = None) -> Self:
        """With a file, those that it holds. It is made if it is missing, for its owner alone to read."""
        tokens = {role: [secrets.token_urlsafe(18)] for role in ROLES}
        if file is None:
            return cls(tokens)
        try:
            if not file.exists():
                with NamedTemporaryFile(dir=file.parent, prefix=f"{file.name}-", delete=False) as new:
                    new.write(msgspec.json.encode(tokens))
                Path(new.name).replace(file)
            return cls(msgspec.json.decode(file.read_bytes(), type=dict[Role, list[str]]))
        except (OSError, msgspec.DecodeError) as error:
            remedy = "delete it, or set the STREAMRANK_*_TOKEN variables"
            raise StreamrankError(f"cannot keep the tokens in {file} ({error}): {remedy}") from None

    def shared(self, role: Role) -> str | None:
        return next((token.secret for token in self._tokens if token.role == role and not token.judge), None)

    def find(self, secret: str) -> Token | None:
        return next((token for token in self._tokens if _same(token.secret, secret)), None)

    def bearer(self, token: Token) -> Caller:
        return Caller(frozenset({token.role}), token.voter(self._sign(token, "bearer")[:12]))

    def cookie(self, token: Token, cookies: Sequence[str]) -> str:
        """A browser keeps the one it has. A new browser is a new voter, unless the token is one person's."""
        kept = next((cookie for cookie in cookies if self._signed_for(token, cookie)), None)
        visitor = secrets.token_hex(6)
        return kept or f"{visitor}.{self._sign(token, visitor)}"

    def browser(self, cookies: Sequence[str]) -> Caller:
        roles: set[Role] = set()
        voter = None
        for token in self._tokens:
            for cookie in cookies:
                if self._signed_for(token, cookie):
                    roles.add(token.role)
                    voter = token.voter(cookie.partition(".")[0]) or voter
        return Caller(frozenset(roles), None if "admin" in roles else voter)

    def _signed_for(self, token: Token, cookie: str) -> bool:
        visitor, _, signature = cookie.partition(".")
        return _same(signature, self._sign(token, visitor))

    def _sign(self, token: Token, text: str) -> str:
        return hmac.digest(self._key, f"{token.secret}\0{text}".encode(), "sha256").hex()


def _same(first: str, second: str) -> bool:
    return hmac.compare_digest(first.encode(), second.encode())


def _parse(role: Role, text: str) -> Token:
    match = _TOKEN.fullmatch(text)
    if match is None or ((match["judge"] or match["pool"]) and role != "voter"):
        raise StreamrankError(
            f"a token is {_SHORTEST_TOKEN} or more letters, digits or ._~+/=- and only a voter's may "
            f"have NAME: or @POOL (check the {role} token; `openssl rand -hex 16` makes one)"
        )
    return Token(role, match["secret"], match["judge"], match["pool"])
