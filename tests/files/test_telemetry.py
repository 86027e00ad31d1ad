import base64
import json
from functools import partial

import pytest

from streamrank.errors import StreamrankError
from streamrank.files.records import BadFile
from tests.files.reading import (
    events_of,
    folded,
    json_lines,
    metarank_click,
    metarank_list,
    ubi_click,
    ubi_item,
    ubi_query,
)

TIME = 1_700_000_000_000
VOTE = {"type": "comparison", "board": "b", "a": "x", "b": "y", "outcome": "a"}


def brief(source):
    folded(source)
    return [
        (e["board"], e.get("id") or e.get("impression"), e.get("shown") or e["entity"])
        for e in events_of(source)
    ]


@pytest.mark.parametrize(("shown", "click"), [(metarank_list, metarank_click), (ubi_query, ubi_click)])
def test_clicks_reach_the_board_of_their_list_whichever_comes_first(read, shown, click):
    records = [click("r2", 2), shown("r1", "hats"), shown("r2", "socks"), click("r1", 1, "item_click")]
    others = [
        click("lost", 1),
        click("r1", 2, "button_click"),
        click("r1", 2, "cart"),
        click("r1", 2, "Purchase"),
    ]
    source = read(json_lines(*records, *others))
    impression = {"type": "impression", "shown": ["1", "2"], "judge": "u", "time": TIME}
    conversion = {"type": "conversion", "board": "hats", "impression": "r1", "entity": "2", "time": TIME}
    assert events_of(source) == [
        impression | {"board": "hats", "id": "r1"},
        impression | {"board": "socks", "id": "r2"},
        {"type": "click", "board": "socks", "impression": "r2", "entity": "2", "time": TIME},
        {"type": "click", "board": "hats", "impression": "r1", "entity": "1", "time": TIME},
        conversion | {"action": "add_to_cart"},
        conversion | {"action": "purchase"},
    ]
    assert source.where(2) == "line 1"
    assert "other actions (1); clicks whose list is missing (1)" in source.summary


def test_queries_are_boards(read):
    queries = ["Red  Hats", "red hats ", " ", "*", "shop"]
    content = json_lines(*(ubi_query(f"r{n}", query) for n, query in enumerate(queries)))
    apart = ["(empty query)", "(query *)", "shop"]
    assert [e["board"] for e in events_of(read(content, "shop.jsonl"))] == ["Red  Hats", "red hats", *apart]
    assert [e["board"] for e in events_of(read(content, names="fold"))] == ["red hats", "red hats", *apart]
    assert brief(read(json_lines(metarank_list("r", "q") | {"fields": []}), "shop.jsonl"))[0][0] == "shop"


def test_on_one_board_a_click_needs_no_list_in_the_same_file(read):
    events = events_of(read(json_lines(ubi_query("r1", "hats"), ubi_click("r0", 1)), board="all"))
    assert [(event["type"], event["board"]) for event in events] == [("impression", "all"), ("click", "all")]


def test_the_bulk_form_and_a_search_response(read):
    query = {"query_id": "r", "user_query": "hats", "query_response_object_ids": [7, 8, 7, None]}
    index = {"index": {"_index": "ubi_events", "_id": "1"}}
    hits = {"hits": {"hits": [{"_index": "ubi", "_source": each} for each in (query, ubi_click("r", 8))]}}
    for content in (json_lines(index, query, index, ubi_click("r", 8)), json.dumps(hits, indent=1)):
        assert brief(read(content)) == [("hats", "r", ["7", "8"]), ("hats", "r", "8")]


def test_a_list_may_come_item_by_item(read):
    items = [ubi_item("r", "cap", 2), ubi_click("r", "cap"), ubi_item("r", "fez", 1), ubi_item("r", "cap", 3)]
    content = json_lines(
        *items, {"query_id": "r", "user_query": "hats"}, ubi_query("s", "socks"), ubi_item("s", "2", 1)
    )
    assert brief(read(content)) == [
        ("socks", "s", ["1", "2"]),
        ("hats", "r", ["fez", "cap"]),
        ("hats", "r", "cap"),
    ]


def test_a_click_finds_its_own_among_lists_that_share_an_id(read):
    later = {"timestamp": "2023-11-15T00:00:00Z"}
    lists = [
        ubi_query("r", "hats"),
        ubi_query("r", "hats") | {"query_response_hit_ids": ["2", "1"]} | later,
        ubi_query("r", "socks") | {"client_id": "v"},
    ]
    clicks = [ubi_click("r", 1), ubi_click("r", 1) | later, ubi_click("r", 1) | {"client_id": "v"}]
    found = [place[:2] for place in brief(read(json_lines(*lists, *clicks)))]
    assert (found[0], len(set(found)), found[3:]) == (("hats", "r"), 3, found[:3])


def test_hits_may_be_one_text_and_an_action_may_have_a_type(read):
    query = ubi_query("r", "q") | {"query_response_hit_ids": '["1", "2"]'}
    events = events_of(read(json_lines(query, ubi_click("r", "2") | {"type": "CLICK_THROUGH"})))
    assert [event.get("shown") or event["entity"] for event in events] == [["1", "2"], "2"]


def test_ids_that_became_floats_and_a_weight_in_quotes(read):
    assert events_of(read(json_lines(ubi_query("r", "q"), ubi_click("r", 2.0))))[1]["entity"] == "2"
    page = {"hits": [1.0, 2], "clicked": 2.0, "user": 7.0, "w": "1.5"}
    [event] = events_of(read(json_lines(page), map="shown=hits,chosen=clicked,judge=user,weight=w"))
    assert [event[field] for field in ("shown", "chosen", "judge", "weight")] == [["1", "2"], ["2"], 7, 1.5]


def test_a_mapped_outcome_that_could_be_a_name_is_not_guessed(read):
    content = json_lines({"p": 5, "q": 6, "won": 1}, {"p": 5, "q": 1, "won": 1})
    mapped = partial(read, content, map="a=p,b=q,outcome=won")
    assert "line 2: the outcome 1 could be a side" in mapped().summary
    assert [events_of(mapped(winner_is=way))[1]["outcome"] for way in ("side", "name")] == [1, "b"]


def test_an_odd_record_is_left_out_and_counted(read):
    odd = [
        {"event": "metadata", "item": "1"},
        metarank_list("r2", "q") | {"timestamp": "noon"},
        metarank_list("r3", "q") | {"items": [{}]},
        ubi_query("r4", "q" * 3000),
        ubi_query(None, "q"),
        ubi_query("r5", "q") | {"query_response_hit_ids": []},
    ]
    source = read(json_lines(*odd, ubi_query("r", "q")) + b'{"query_id": "cut')
    assert brief(source) == [("q", "r", ["1", "2"])]
    assert (
        "records (1); bad records (4); lists without an id (1); lists with no results (1)" in source.summary
    )
    assert "line 2: timestamp 'noon'" in source.summary
    with pytest.raises(BadFile, match="nothing in it could be used"):
        read(json_lines(*odd))


def test_envelopes_are_unwrapped(read):
    cloud = {
        "specversion": "1.0",
        "type": "vote",
        "source": "shop",
        "id": "7",
        "time": "2024-01-01T00:00:00Z",
    }
    wrapped = [
        cloud | {"data": VOTE},
        cloud | {"data_base64": base64.b64encode(json.dumps(VOTE, indent=1).encode()).decode()},
        {"schema": {"type": "struct"}, "payload": VOTE | {"weight": None}},
        {"schema": None, "payload": json.dumps(VOTE)},
    ]
    sent = VOTE | {"id": "shop#7", "time": cloud["time"]}
    assert events_of(read(json_lines(*wrapped))) == [sent, sent, VOTE, VOTE]
    assert brief(read(json_lines(cloud | {"data": ubi_query("r", "q")}))) == [("q", "r", ["1", "2"])]


def test_a_map_reads_pages_with_their_clicks(read):
    page = {
        "q": "Hats",
        "hits": [{"sku": 1}, {"sku": 2}, {"sku": 1}],
        "user": {"id": 9},
        "at": TIME // 1000,
        "page": 2,
    }
    fields = "board=q,shown=hits.sku,chosen=clicked,judge=user.id,time=at,tags.page=page"
    source = read(json_lines(page | {"clicked": 2}, page, {"ping": 1}), map=fields, names="fold")
    choice = {
        "type": "choice",
        "board": "hats",
        "shown": ["1", "2"],
        "judge": 9,
        "time": TIME,
        "tags": {"page": "2"},
    }
    assert events_of(source) == [choice | {"chosen": ["2"]}, choice | {"chosen": []}]
    assert "records without 'hits.sku' (1)" in source.summary


def test_a_map_joins_separate_clicks_and_reads_comparisons(read):
    records = [
        {"search": "s", "item": 2, "did": "buy"},
        {"search": "s", "q": "hats", "hits": {"ids": [1, 2]}},
    ]
    source = read(
        json_lines(*records), map="board=q,id=search,shown=hits.ids,impression=search,entity=item,action=did"
    )
    assert (brief(source), events_of(source)[1]["action"]) == (
        [("hats", "s", ["1", "2"]), ("hats", "s", "2")],
        "purchase",
    )
    assert events_of(
        read(json_lines({"p": ["x", "y"], "won": "x"}), "b.json", map="a=p.0,b=p.1,outcome=won")
    ) == [VOTE]


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("seen=hits", "The fields are"),
        ("board=q", "must give"),
        ("id=q,shown=hits", "'hits' holds an object"),
    ],
)
def test_a_map_that_cannot_work_says_why(read, fields, cause):
    with pytest.raises(StreamrankError, match=cause):
        read(json_lines({"q": "hats", "hits": [{"sku": 1}]}), map=fields)
