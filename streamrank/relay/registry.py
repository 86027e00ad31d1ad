"""Records in the wire format of Confluent's schema registry: a zero, a schema's id, then Avro or JSON."""

import io
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import msgspec

from streamrank.errors import InvalidEvent, StreamrankError
from streamrank.files.events.fields import without_nulls

if TYPE_CHECKING:
    import httpx

FRAMED = b"\0"
_ID, _PAYLOAD = slice(1, 5), slice(5, None)
_NO_SUCH_SCHEMA = 40403
_TIMEOUT_S = 10.0


class RegistryUnavailable(StreamrankError):
    """Trying again may work. No record is given up because of it."""


class _Reference(msgspec.Struct):
    name: str
    subject: str
    version: int


class _Reply(msgspec.Struct, rename={"kind": "schemaType"}):
    schema: str = ""
    kind: str = "AVRO"
    references: list[_Reference] | None = None
    error_code: int | None = None


class Registry:
    def __init__(self, url: str) -> None:
        try:
            import fastavro
        except ImportError:
            raise StreamrankError(
                'this needs the registry extra: pip install ".[registry]" in streamrank\'s folder'
            ) from None
        if not url.startswith(("http://", "https://")):
            raise StreamrankError("--schema-registry takes an address such as http://localhost:8081")
        self._url, self._avro = url, fastavro
        # By id: a parsed Avro schema, None for JSON, or why records with that id cannot be read.
        self._schemas: dict[bytes, Any] = {}

    async def fetch_schemas(self, records: Iterable[bytes]) -> None:
        import httpx

        if not (
            ids := {record[_ID] for record in records if record.startswith(FRAMED)} - self._schemas.keys()
        ):
            return
        # The address may hold a password, so no message quotes it.
        try:
            async with httpx.AsyncClient(base_url=self._url, timeout=_TIMEOUT_S) as client:
                for schema_id in ids:
                    self._schemas[schema_id] = await self._schema(client, int.from_bytes(schema_id))
        except httpx.InvalidURL:
            raise StreamrankError("the address of the schema registry is malformed") from None
        except httpx.HTTPError as error:
            raise RegistryUnavailable(
                f"the schema registry cannot be reached ({type(error).__name__})"
            ) from None

    def as_json(self, record: bytes) -> bytes:
        """Its schema must have been fetched."""
        if (schema := self._schemas[record[_ID]]) is None:
            return record[_PAYLOAD]
        if isinstance(schema, InvalidEvent):
            raise InvalidEvent(str(schema))
        try:
            value = self._avro.schemaless_reader(io.BytesIO(record[_PAYLOAD]), schema, None)
            # Avro gives every optional field a null.
            return without_nulls(msgspec.json.encode(value))
        # Damaged bytes can make fastavro raise nearly anything.
        except Exception as error:
            raise InvalidEvent(f"not an Avro record of its schema: {error!r}") from None

    async def _schema(self, client: "httpx.AsyncClient", schema_id: int) -> Any:
        reply = await _get(client, f"schemas/ids/{schema_id}")
        if reply.error_code:
            return InvalidEvent(f"the registry has no schema {schema_id}")
        if reply.kind == "JSON":
            return None
        if reply.kind != "AVRO":
            return InvalidEvent(f"schema {schema_id} is {reply.kind}, and only Avro and JSON are read")
        try:
            return await self._parsed(client, reply, {})
        except (self._avro.schema.SchemaParseException, ValueError, KeyError, TypeError) as error:
            raise StreamrankError(f"the registry's schema {schema_id} is not valid Avro: {error}") from None

    async def _parsed(self, client: "httpx.AsyncClient", reply: _Reply, named: dict[str, Any]) -> Any:
        for reference in reply.references or ():
            if reference.name not in named:
                path = f"subjects/{quote(reference.subject, safe='')}/versions/{reference.version}"
                await self._parsed(client, await _get(client, path), named)
        return self._avro.parse_schema(msgspec.json.decode(reply.schema), named)


async def _get(client: "httpx.AsyncClient", path: str) -> _Reply:
    response = await client.get(path)
    if response.status_code >= 500 or response.status_code == 429:
        raise RegistryUnavailable(f"the schema registry answered {response.status_code}")
    try:
        reply = msgspec.json.decode(response.content, type=_Reply)
    except msgspec.DecodeError:
        reply = _Reply()
    if not reply.schema and reply.error_code != _NO_SUCH_SCHEMA:
        raise StreamrankError(
            f"the schema registry answered {response.status_code} without a schema: check its address, "
            "and give any credentials as https://USER:PASSWORD@HOST"
        )
    return reply
