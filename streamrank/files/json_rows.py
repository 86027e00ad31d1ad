"""JSON objects from columns, built by polars: twice as fast as its own writer, and without nulls."""

from collections.abc import Iterable

import orjson
import polars as pl

_ESCAPES = {chr(code): orjson.dumps(chr(code))[1:-1].decode() for code in (*range(32), *b'"\\')}


def records(
    constants: dict[str, str], fields: dict[str, pl.Series], tags: dict[str, pl.Series]
) -> list[bytes]:
    """One object a row. A null cell is no field at all."""
    pieces = [pl.lit(orjson.dumps(constants)[:-1].decode()), *_members(fields)]
    if tags:
        members = pl.concat_str(_members(tags), ignore_nulls=True).str.strip_prefix(",")
        pieces += [pl.lit(',"tags":{'), members, pl.lit("}")]
    rows = pl.select(pl.concat_str(*pieces, pl.lit("}"), ignore_nulls=True).cast(pl.Binary))
    return rows.to_series().to_list()


def _members(columns: dict[str, pl.Series]) -> Iterable[pl.Expr]:
    for key, values in columns.items():
        quote = '"' if values.dtype == pl.String else ""
        # Looking first is quicker, since few columns need it.
        if quote and _needs_escapes(values.str.join().item()):
            values = values.str.replace_many(_ESCAPES)
        member = [
            pl.lit(f",{orjson.dumps(key).decode()}:{quote}"),
            pl.lit(values.cast(pl.String)),
            pl.lit(quote),
        ]
        yield from [pl.concat_str(member)] if values.has_nulls() else member


def _needs_escapes(text: str) -> bool:
    return len(orjson.dumps(text)) > len(text.encode()) + len('""')
