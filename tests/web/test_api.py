import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import httpx
import pytest

from streamrank import Board
from tests.web.site import answer, entities, eventually, serving, won


def test_a_ranking_over_http_is_the_librarys(site, board):
    events = [won(board, "x", "y"), won(board, "y", "z"), won(board, 7, "x", unknown="kept")]
    site.send(events[0])
    sent = site.send(events[1:])
    local = Board(board)
    local.apply(events)
    ranking = site.ranking(board)
    assert (sent["appended"], sent["offsets"]) == (2, {board: ranking["offset"]})
    assert ranking["digest"] == local.ranking().digest
    assert [entry["rating"] for entry in ranking["entries"]] == [e.rating for e in local.ranking().entries]


def test_a_bad_event_is_named_and_nothing_is_appended(site, board):
    response = site.http.post("/v1/events", json=[won(board, "x", "y"), won(board, "x", "x")])
    assert (response.status_code, response.json()["index"]) == (422, 1)
    assert "compared with itself" in response.json()["detail"]
    site.send(won(board, "p", "q"))
    assert site.ranking(board)["events"] == 1


@pytest.mark.parametrize("body", [b"", b"[{", b"nonsense", b"[1]", b"\xff", b'["\xff"]', b"[" * 100_000])
def test_a_body_that_is_not_events_is_refused(site, body):
    response = site.http.post("/v1/events", content=body)
    assert response.status_code in (400, 422)
    assert response.json()["detail"]


@pytest.mark.parametrize("name", ["a/b", "a/ranking", "/", "50% ?#&", "line\nbreak", "наш 🏆"])
def test_any_name_is_a_board(site, name):
    site.send(entities(name, 2))
    assert site.ranking(quote(name, safe=""))["board"] == name
    assert site.next(quote(name, safe=""))["board"] == name


def test_paging_goes_past_the_published_entries(site, board):
    names = [f"e{number:02}" for number in range(12)]
    votes = [won(board, a, b) for a in names for b in names if a < b]
    site.send([*entities(board, names, published_entries=5), *votes])
    assert len(site.ranking(board)["entries"]) == 5
    pages = [site.ranking(board, params={"skip": skip, "limit": 4})["entries"] for skip in (0, 4, 8, 12)]
    local = Board(board)
    local.apply(votes)
    ranges = [(entry.best_rank, entry.worst_rank) for entry in local.ranking().entries]
    assert [(entry["best_rank"], entry["worst_rank"]) for page in pages for entry in page] == ranges
    assert [(entry["rank"], entry["entity"]) for page in pages for entry in page] == list(enumerate(names, 1))


def test_a_ranking_is_searched_past_its_published_entries(site, board):
    names = [f"e{number:02}" for number in range(12)]
    votes = [won(board, a, b) for a in names for b in names if a < b]
    named = entities(board, ["e09"])[0] | {"name": "Straße 1"}
    site.send([*entities(board, names, published_entries=2), *votes, named])

    def found(**query):
        return [(entry["rank"], entry["entity"]) for entry in site.ranking(board, params=query)["entries"]]

    assert found(search="1", limit=10) == [(2, "e01"), (10, "e09"), (11, "e10"), (12, "e11")]
    assert (
        found(search="1", skip=1, limit=1) == found(search="STRASSE") == found(entity="e09") == [(10, "e09")]
    )
    assert found(entity="e") == []


def test_every_page_of_a_large_board_is_as_new_as_its_heading(site, board):
    site.send(entities(board, 3_000, strategy="none"))
    for loser in ("e007", "e008", "e009"):
        site.send([won(board, "e000", loser)] * int(loser[1:]))
        tail = site.ranking(board, params={"skip": 2_990, "limit": 10})["entries"]
        assert loser in [entry["entity"] for entry in tail]


@pytest.mark.parametrize("query", ["where=category=code", "Limit=1", "limit=1&limit=2"])
def test_a_query_parameter_is_never_ignored(site, board, query):
    site.send(won(board, "x", "y"))
    for path in (f"/v1/boards/{board}/ranking", "/v1/boards", f"/v1/boards/{board}/updates"):
        response = site.http.get(f"{path}?{query}")
        assert (response.status_code, "query parameter" in response.json()["detail"]) == (422, True)


def test_boards_are_searched_and_paged(site, board):
    site.send([won(f"{board}-{letter}", "x", "y") for letter in "cab"])
    found = site.http.get("/v1/boards", params={"search": board.upper(), "skip": 1, "limit": 1}).json()
    assert (found["total"], [each["board"] for each in found["boards"]]) == (3, [f"{board}-b"])


def test_an_etag_holds_until_the_ranking_changes(site, board):
    path = f"/v1/boards/{board}/ranking"
    assert site.http.get(path).status_code == 404
    site.send(won(board, "x", "y"))
    known = {"If-None-Match": site.http.get(path).headers["ETag"]}
    assert site.http.get(path, headers=known).status_code == 304
    site.send(won(board, "x", "y"))
    assert site.http.get(path, headers=known).status_code == 200


def test_updates_are_streamed(site, board):
    with site.http.stream("GET", f"/v1/boards/{board}/updates") as stream:
        rankings = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        for count in (1, 2):
            site.send(won(board, "x", "y"))
            assert next(rankings)["events"] == count


def test_twenty_clients_with_fifty_votes_each_count_a_thousand(site, board):
    def vote(_):
        return site.http.post("/v1/events", json=won(board, "x", "y")).json()["offsets"][board]

    with ThreadPoolExecutor(20) as clients:
        last = max(clients.map(vote, range(1000)))
    assert site.http.get(f"/v1/boards/{board}/offset?at_least={last}&wait=30").json()["reached"]
    assert not site.http.get(f"/v1/boards/{board}/offset?at_least={last + 1}").json()["reached"]
    assert site.ranking(board)["events"] == 1000


def test_judges_who_ask_at_once_get_different_pairs(site, board):
    site.send(entities(board, 8))
    with ThreadPoolExecutor(4) as judges:
        questions = list(judges.map(lambda judge: site.next(board, judge), "pqrs"))
    assert len({frozenset(question["shown"]) for question in questions}) == 4


@pytest.mark.parametrize("outcome", ["a", "skip"])
def test_a_judge_sees_every_pair_before_any_repeat(site, board, outcome):
    site.send(entities(board, 3))
    questions = []
    for _ in range(4):
        questions.append(site.next(board, "ann"))
        site.send(answer(questions[-1], judge="ann", outcome=outcome))
    assert len({frozenset(question["shown"]) for question in questions[:3]}) == 3
    assert len({question["id"] for question in questions}) == 4


def test_a_held_request_is_shared_later_but_never_repeated_to_its_judge(site, board):
    site.send(entities(board, 2, open_requests=1))
    question = site.next(board, "ann")
    assert eventually(lambda: site.http.get(f"/v1/boards/{board}/next?judge=bob").content)
    again = site.http.get(f"/v1/boards/{board}/next?judge=ann&wait=2.1")
    assert (again.status_code, again.headers["Retry-After"]) == (204, "1")
    for judge, held in ("ann", [question]), ("bob", [question]), ("cy", []):
        assert site.http.get(f"/v1/boards/{board}/held?judge={judge}").json() == held


def test_a_budget_is_not_shared_out_twice_and_then_settles(site, board):
    site.send(entities(board, 4, budget=1))
    question = site.next(board, "ann")
    assert site.http.get(f"/v1/boards/{board}/next?judge=bob&wait=2.1").status_code == 204
    site.send(answer(question))
    settled = site.http.get(f"/v1/boards/{board}/next")
    assert (settled.status_code, settled.headers.get("Retry-After")) == (204, None)


def test_a_request_for_a_retired_entity_is_not_handed_out(site, board):
    site.send(entities(board, "xyz", budget=3))
    first = site.next(board, "ann")
    (spared,) = set("xyz") - set(first["shown"])
    site.send({"type": "entity", "board": board, "entity": spared, "retired": True})
    assert site.http.get(f"/v1/boards/{board}/next?judge=bob&wait=0").status_code == 204


def test_a_question_has_its_entities_details(site, board):
    details = {"name": "Fig", "description": "Sweet", "image_urls": ["/fig.png"]}
    site.send([entities(board, "x")[0] | details, entities(board, "y")[0] | {"description": None}])
    question = site.next(board)
    assert [card["entity"] for card in question["entities"]] == question["shown"]
    assert {"entity": "x", **details} in question["entities"]
    assert {"entity": "x", **details} in site.http.get(f"/v1/boards/{board}/entities").json()


def test_history_and_record_come_from_a_replay(site, board):
    site.send([won(board, "x", "y", judge="ann"), won(f"{board}-2", "y", "x"), won(board, "x", "z")])
    last = [s for s in site.http.get(f"/v1/boards/{board}/history").json() if s["events"] == 2]
    assert [s["rating"] for s in last] == [entry["rating"] for entry in site.ranking(board)["entries"]]
    record = site.http.get(f"/v1/boards/{board}/record?entity=x").json()["a"]["record"]
    assert (record["wins"], record["losses"]) == (2, 0)
    assert site.http.get(f"/v1/boards/{board}/record?entity=nobody").status_code == 404


def test_metrics_cover_the_processor_and_the_gateway(site, guarded, board):
    site.send(won(board, "x", "y"))
    names = ["lag_records", "records_total", "fit_seconds", "rejects_total", "open_requests", "http_requests"]
    assert eventually(lambda: all(f"\nstreamrank_{name}" in site.http.get("/metrics").text for name in names))


def test_a_gateway_without_a_processor_takes_events_but_publishes_nothing(tmp_path):
    with serving("run", "--log", tmp_path / "log.db") as first:
        first.send(won("b", "x", "y"))
        # An open stream must not hold up the shutdown.
        follower = httpx.Client(trust_env=False)
        stream = follower.send(follower.build_request("GET", f"{first.url}/v1/boards/b/updates"), stream=True)
    assert b'"events":1' in stream.read()
    with serving("gateway", "--log", tmp_path / "log.db") as alone:
        assert not alone.http.post("/v1/events?wait=0.1", json=won("b", "x", "y")).json()["published"]
        assert alone.ranking("b")["events"] == 1
        assert "streamrank_http_events_appended_total 1.0" in alone.http.get("/metrics").text
