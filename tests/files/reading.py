import orjson

from streamrank.files.options import ReadOptions
from streamrank.files.source import read_source
from streamrank.messages import codec


def events_of(source):
    """As dicts, once the codec has accepted every record."""
    records = [record for chunk in source.chunks() for record in chunk]
    assert codec.decode_all(records)[1] == {}
    assert len(records) == source.count
    return list(map(orjson.loads, records))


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
