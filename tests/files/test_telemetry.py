import pytest

from streamrank.files.records import BadFile
from tests.files.reading import events_of, json_lines, metarank_click, metarank_list, ubi_click, ubi_query

TIME = 1_700_000_000_000


@pytest.mark.parametrize(("shown", "click"), [(metarank_list, metarank_click), (ubi_query, ubi_click)])
def test_clicks_reach_the_board_of_their_list_whichever_comes_first(read, shown, click):
    records = [click("r2", 2), shown("r1", "hats"), shown("r2", "socks"), click("r1", 1)]
    source = read(json_lines(*records, click("lost", 1), click("r1", 2, "purchase")))
    impression = {"type": "impression", "shown": ["1", "2"], "judge": "u", "time": TIME}
    assert events_of(source) == [
        impression | {"board": "hats", "id": "r1"},
        impression | {"board": "socks", "id": "r2"},
        {"type": "click", "board": "socks", "impression": "r2", "entity": "2", "time": TIME},
        {"type": "click", "board": "hats", "impression": "r1", "entity": "1", "time": TIME},
    ]
    assert source.where(2) == "line 1"
    assert "actions other than clicks (1); clicks whose list is missing (1)" in source.summary


def test_a_list_without_a_query_goes_to_the_default_board(read):
    content = json_lines(ubi_query("r1", ""), ubi_query("r2", "*"), metarank_list("r3", "q") | {"fields": []})
    assert {event["board"] for event in events_of(read(content, "shop.jsonl"))} == {"shop"}


def test_on_one_board_a_click_needs_no_list_in_the_same_file(read):
    events = events_of(read(json_lines(ubi_query("r1", "hats"), ubi_click("r0", 1)), board="all"))
    assert [(event["type"], event["board"]) for event in events] == [("impression", "all"), ("click", "all")]


def test_records_of_no_use_are_counted(read):
    source = read(
        json_lines({"event": "item", "item": "1"}, ubi_query("r", "q") | {"query_response_hit_ids": []})
    )
    assert source.count == 0
    assert "item and user records (1); lists with no results (1)" in source.summary


@pytest.mark.parametrize(("change", "cause"), [({"timestamp": "noon"}, "'noon'"), ({"items": [{}]}, "`id`")])
def test_a_broken_record_names_its_line(read, change, cause):
    with pytest.raises(BadFile, match=f"line 2: .*{cause}"):
        read(json_lines(metarank_list("r1", "q"), metarank_list("r2", "q") | change))
