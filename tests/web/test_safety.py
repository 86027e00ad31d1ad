import re
import socket
import subprocess

import httpx
import pytest

from streamrank.errors import StreamrankError
from streamrank.web.access import Tokens
from tests.web.conftest import ANN
from tests.web.site import TOKENS, answer, bearer, command, entities, environment, serving, won

READER, VOTER, ADMIN = (bearer(TOKENS[role]) for role in ("reader", "voter", "admin"))


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "https://elsewhere.example"},
        {"Origin": "null"},
        {"Origin": "http://127.0.0.1:1"},
        {"Host": "elsewhere.example"},
        {"Host": "localhost.elsewhere.example", "Origin": "http://localhost.elsewhere.example"},
        {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"},
    ],
)
def test_another_site_can_neither_read_nor_vote(site, board, headers):
    assert site.http.get("/v1/boards", headers=headers).status_code == 403
    assert site.http.post("/v1/events", json=won(board, "x", "y"), headers=headers).status_code == 403


def test_own_pages_and_links_to_them_pass(site):
    own = {"Host": "localhost:9", "Origin": "http://localhost:9", "Sec-Fetch-Site": "same-origin"}
    assert site.http.get("/v1/boards", headers=own).status_code == 200
    page = site.http.get("/vote", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": "document"})
    assert page.status_code == 200
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


def test_every_route_but_the_probes_needs_a_token(guarded):
    for path, methods in guarded.http.get("/openapi.json").json()["paths"].items():
        for method in methods:
            for headers in ({}, bearer("wrong-0123456789abcdef")):
                status = guarded.http.request(
                    method, re.sub(r"{\w+}", "1", path), headers=headers
                ).status_code
                assert status == (
                    200 if path in ("/healthz", "/readyz", "/health", "/health/ready") else 401
                ), path


def test_each_role_does_only_its_own_work(guarded, board):
    guarded.send(entities(board, 4), headers=ADMIN)
    reads = ["/v1/boards", f"/v1/boards/{board}/ranking", "/metrics", "/ratings"]
    assert {guarded.http.get(path, headers=READER).status_code for path in reads} == {200}
    assert {guarded.http.get(path, headers=VOTER).status_code for path in reads} == {403}
    assert guarded.http.get(f"/v1/boards/{board}/next", headers=READER).status_code == 403
    assert guarded.http.post("/v1/events", json=won(board, "x", "y"), headers=READER).status_code == 403
    assert guarded.http.post("/entities/", json={"name": "x"}, headers=VOTER).status_code == 403


def test_only_an_admin_learns_who_voted(guarded, board):
    guarded.send([won(board, "x", "y", judge="eve@example.org")] * 3, headers=ADMIN)
    routes = guarded.http.get("/openapi.json").json()["paths"]

    def naming(headers):
        found = []
        for path in (path for path in routes if "get" in routes[path] and not path.endswith("/updates")):
            url = re.sub(r"{\w+}", "1", path.replace("{board}", board))
            query = {"entity": "x"} if path.endswith("/record") else {}
            if "eve@" in guarded.http.get(url, params=query, headers=headers).text:
                found.append(path)
        return found

    assert naming(ADMIN) == ["/v1/boards/{board}/record"]
    assert naming(READER) == naming(VOTER) == []


def test_a_voter_sends_nothing_but_true_answers(guarded, board):
    guarded.send([*entities(board, 4), *entities(f"{board}-2", 4)], headers=ADMIN)
    question = guarded.next(board, headers=VOTER)
    honest, (a, b) = answer(question), question["shown"]
    (anns,) = guarded.send(honest, headers=bearer(ANN))["ids"]
    forbidden = [
        *entities(board, ["new"], budget=1),
        won(board, a, b),
        {"type": "retraction", "board": board, "event": anns},
        {"type": "retraction", "board": board, "of_judge": "ann"},
        {"type": "impression", "board": board, "id": "i", "shown": [a, b]},
        {"type": "choice", "board": board, "shown": [a, b, "new"], "chosen": [], "request": question["id"]},
        *(honest | change for change in [{"request": "invented"}, {"a": b, "b": a}, {"b": "new"}]),
        *(honest | change for change in [{"board": f"{board}-2"}, {"weight": 9}, {"time": 1}]),
        *(honest | change for change in [{"first_appended": 1}, {"tags": {"expert": "yes"}}]),
    ]
    for event in forbidden:
        response = guarded.http.post("/v1/events", json=[honest, event], headers=VOTER)
        assert (response.status_code, "index 1" in response.text) == (403, True), event
    guarded.send(entities(board, 1), headers=ADMIN)
    assert guarded.ranking(board, headers=READER)["events"] == 6


def test_a_voter_has_one_standing_answer_to_a_request(guarded, board):
    guarded.send(entities(board, 2), headers=ADMIN)
    question = guarded.next(board, "bob", headers=bearer(ANN))

    def send(event):
        (event_id,) = guarded.send(event, headers=bearer(ANN))["ids"]
        best = guarded.ranking(board, headers=READER)["entries"][0]
        return event_id, best["comparisons"], best["entity"] if best["comparisons"] else None

    first, (a, b) = f"{question['id']}/0/ann", question["shown"]
    assert send(answer(question, judge="bob")) == (first, 1, a)
    assert send(answer(question, id="mine")) == (first, 1, a)
    assert send(answer(question, id=f"{question['id']}/1/bob", outcome="b")) == (first, 1, a)
    revised, *result = send(answer(question, id=f"{question['id']}/2/ann", outcome="b"))
    assert result == [1, b]
    assert send(answer(question, id=f"{question['id']}/1/ann"))[1:] == (1, b)
    assert send({"type": "retraction", "board": board, "event": revised})[1:] == (0, None)
    undo_the_undo = {"type": "retraction", "board": board, "event": f"undo/{first}"}
    assert guarded.http.post("/v1/events", json=undo_the_undo, headers=bearer(ANN)).status_code == 403


def test_an_answer_may_go_to_another_gateway(site, guarded, board):
    site.send(entities(board, 2))
    question = site.next(board)
    guarded.next(board, headers=VOTER)
    site.send(answer(question))
    guarded.send(answer(question), headers=VOTER)
    assert guarded.ranking(board, headers=READER)["entries"][0]["comparisons"] == 2


def test_each_browser_keeps_an_identity_that_it_cannot_choose(guarded):
    def joined(headers):
        with httpx.Client(base_url=guarded.url, trust_env=False) as browser:
            judges = {browser.post("/v1/session", headers=headers).json()["judge"] for _ in range(2)}
            assert judges == {browser.get("/v1/session").json()["judge"]}
            return judges.pop(), *dict(browser.cookies).popitem()

    (first, name, cookie), (second, _, _) = joined(VOTER), joined(VOTER)
    assert first != second
    assert joined(bearer(ANN))[0] == "ann"
    forged = f"{name}={second.removeprefix('voter-')}.{cookie.partition('.')[2]}"
    assert guarded.http.get("/v1/session", headers={"Cookie": forged}).status_code == 401


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"admin": ["short"]}, "16 or more"),
        ({"voter": [TOKENS["voter"]]}, "need an admin token"),
        ({"voter": [TOKENS["admin"]], "admin": [TOKENS["admin"]]}, "given twice"),
    ],
)
def test_weak_tokens_are_refused(given, cause):
    with pytest.raises(StreamrankError, match=cause):
        Tokens(given)


def test_off_loopback_there_are_tokens_and_limits(site, log_path, board):
    options = ["--host", "0.0.0.0", "--max-body-mb", 0.01, "--allow-origin", "https://app.example"]
    with serving("gateway", "--log", log_path, *options) as public:
        admin = bearer(re.search(r"ADMIN_TOKEN=(\S+)", public.output.read_text())[1])
        assert public.http.get("/v1/boards").status_code == 401
        allowed = public.http.get("/v1/boards", headers=admin | {"Origin": "https://app.example"})
        assert (allowed.status_code, allowed.headers["Access-Control-Allow-Origin"]) == (
            200,
            "https://app.example",
        )
        for body in (b" " * 20_000, iter([b" " * 1_000] * 20)):
            assert public.http.post("/v1/events", content=body, headers=admin).status_code == 413


def test_a_client_over_its_rate_is_told_to_wait(site, log_path):
    with serving("gateway", "--log", log_path, "--rate-limit", 1) as limited:
        responses = [
            limited.http.get("/v1/boards", headers={"X-Forwarded-For": f"192.0.2.{n}"}) for n in range(40)
        ]
        refused = next(response for response in responses if response.status_code != 200)
        assert responses[0].status_code == 200
        assert (refused.status_code, int(refused.headers["Retry-After"]) > 0) == (429, True)
        assert limited.http.get("/healthz").status_code == 200


def test_a_port_in_use_is_a_plain_error(site, log_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = command("gateway", "--log", log_path, "--port", taken.getsockname()[1])
        ended = subprocess.run(arguments, capture_output=True, text=True, env=environment(), timeout=60)
    assert (ended.returncode, ended.stderr.startswith("error: cannot listen")) == (1, True)
