import asyncio
import tempfile

import orjson

from streamrank.engine.fold import Fold
from streamrank.engine.replay import batches
from streamrank.files.importing import Import
from streamrank.files.loading import fold_source
from streamrank.files.options import ReadOptions
from streamrank.files.source import read_source
from streamrank.log import opened
from streamrank.messages import codec


def events_of(source):
    """As dicts, once the codec has accepted every record."""
    records = [record for chunk in source.chunks() for record in chunk.records]
    assert codec.decode_all(records)[1] == {}
    assert len(records) == source.count
    return list(map(orjson.loads, records))


def imported(source):
    """As a new log gets them, with ids."""

    async def run(path):
        async with opened(path, create=True) as log:
            job = Import("", source, lambda _: None)
            await job.compare_with(log, as_new=False)
            await job.append_to(log, lambda _: None)
            return [orjson.loads(record) async for batch in batches(log, 0) for record in batch.values]

    with tempfile.TemporaryDirectory() as folder:
        return asyncio.run(run(f"{folder}/log.db"))


def folded(source):
    """Each board's digest, whether the source is folded as columns or as records."""
    as_columns, as_records = Fold(new=True), Fold(new=True)
    fold_source(as_columns, "", source)
    for chunk in source.chunks():
        as_records.apply(chunk.records)
    first, second = (
        {name: fold.board(name).standings().ranking().digest for name in fold.names()}
        for fold in (as_columns, as_records)
    )
    assert first == second
    return first


def votes_of(source):
    return [(event["a"], event["b"], event["outcome"]) for event in events_of(source)]


def read_path(path, with_ids=False, **options):
    return read_source(str(path), ReadOptions(**options), with_ids=with_ids)


def json_lines(*records):
    return b"".join(orjson.dumps(record) + b"\n" for record in records)


def metarank_list(list_id, query):
    shown = {"items": [{"id": "1"}, {"id": "2"}], "fields": [{"name": "query", "value": query}]}
    return {"event": "ranking", "id": list_id, "timestamp": "1700000000000", "user": "u"} | shown


def metarank_click(list_id, item, action="click"):
    click = {"ranking": list_id, "type": action, "item": str(item)}
    return {"event": "interaction", "id": f"{list_id}-{item}", "timestamp": 1700000000000} | click


def ubi_query(list_id, query):
    shown = {"user_query": query, "query_response_hit_ids": ["1", "2"]}
    return {"query_id": list_id, "client_id": "u", "timestamp": "2023-11-14T22:13:20Z"} | shown


def ubi_click(list_id, item, action="click"):
    click = {"action_name": action, "event_attributes": {"object": {"object_id": item}}}
    return {"query_id": list_id, "client_id": "u", "timestamp": "2023-11-14T22:13:20"} | click


def ubi_item(list_id, item, position):
    event = ubi_click(list_id, item, "impression")
    event["event_attributes"]["position"] = {"ordinal": position}
    return event
