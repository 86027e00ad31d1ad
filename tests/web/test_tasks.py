"""Tasks, pools and views, through the API and the client."""

import json
import subprocess

import pytest

from streamrank import Client, StreamrankError
from streamrank.web.prose import html_of
from tests.web.conftest import EXPERT
from tests.web.site import TOKENS, answer, bearer, command, entities, serving, tasks, won

VOTER, ADMIN = bearer(TOKENS["voter"]), bearer(TOKENS["admin"])
RESPONSES = {"secret-terse": "Yes.", "secret-chatty": "Yes, I would say so.", "secret-silent": "No"}
POOLS = {"crowd": {"budget": 2}, "experts": {"budget": 1}, "cheap": {"advisory": True, "budget": 6}}


def logged_answers(log, board):
    exported = subprocess.run(
        command("export", "--log", log, "--board", board), capture_output=True, check=True
    ).stdout
    events = map(json.loads, exported.splitlines())
    return [event for event in events if event.get("request")]


@pytest.mark.parametrize("size", [2, 3])
def test_a_voter_answers_a_task_without_learning_whose_the_responses_are(
    site, guarded, log_path, board, size
):
    named = [
        each | {"name": "secret name", "description": "secret", "image_urls": ["/secret.png"]}
        for each in entities(board, RESPONSES)
    ]
    site.send(
        [*entities(board, [], list_size=size), *named, *tasks(board, {"t": "Is it **so**?"}, RESPONSES)]
    )
    question = guarded.next(board, headers=VOTER)
    assert (question["task"], question["prompt"]) == ("t", "Is it **so**?")
    authors = [
        {text: name for name, text in RESPONSES.items()}[card["text"]] for card in question["entities"]
    ]

    def vote(shown):
        said = {"type": "choice", "shown": shown, "chosen": shown[:1]} if size > 2 else won(board, *shown)
        return said | {"board": board, "request": question["id"]}

    guesses = [guarded.http.post("/v1/events", json=vote(g), headers=VOTER) for g in (authors, authors[::-1])]
    assert {(each.status_code, each.text) for each in guesses} == {(403, guesses[0].text)}
    paths = ("held?html=true", "next?html=true", "tally", "surplus", "offset", "entities", "ranking")
    told = [guarded.http.get(f"/v1/boards/{board}/{path}", headers=VOTER).text for path in paths]
    assert "<strong>so</strong>" in told[0]
    assert "secret" not in json.dumps([question, told, guarded.send(vote(question["shown"]), headers=VOTER)])
    assert guarded.ranking(board, headers=ADMIN)["entries"][0]["entity"] == authors[0]
    (logged,) = logged_answers(log_path, board)
    assert logged["tags"] == {"task": "t"}


def test_a_new_gateway_tags_an_answer_to_a_closed_request(site, log_path, board):
    site.send([*entities(board, [], pools=POOLS), *tasks(board, {"t": "?"}, RESPONSES)])
    question = site.next(board)
    site.send(answer(question, judge="first", tags={"screen": "wide"}))
    with serving("gateway", "--log", log_path) as new:
        new.send(answer(question, judge="second"))
    tags = {"task": "t", "pool": "crowd"}
    assert [each["tags"] for each in logged_answers(log_path, board)] == [tags | {"screen": "wide"}, tags]


def test_a_voters_pool_comes_from_the_token(site, guarded, board):
    site.send(entities(board, 4, pools=POOLS))
    path = f"/v1/boards/{board}/next?pool=cheap&wait=20"
    crowd, expert, cheap = (guarded.http.get(path, headers=h).json() for h in (VOTER, bearer(EXPERT), ADMIN))
    assert [each["pool"] for each in (crowd, expert, cheap)] == ["crowd", "experts", "cheap"]
    for event, headers in [
        (answer(expert), VOTER),
        (answer(crowd), bearer(EXPERT)),
        (answer(crowd, tags={"pool": "experts"}), VOTER),
        (answer(crowd, features={"length": [1, 2]}), VOTER),
    ]:
        assert guarded.http.post("/v1/events", json=event, headers=headers).status_code == 403
    guarded.send(answer(expert), headers=bearer(EXPERT))
    assert guarded.ranking(board, headers=ADMIN)["unspent"] == {"crowd": 2, "experts": 0, "cheap": 6}
    done = guarded.http.get(path, headers=bearer(EXPERT))
    assert (done.status_code, done.headers.get("Retry-After")) == (204, None)
    assert guarded.http.get(path, headers=VOTER).status_code == 200


@pytest.mark.parametrize("way", ["log", "admin", "voter"])
def test_a_judge_spends_only_its_own_pool(site, guarded, log_path, board, way):
    site.send([*entities(board, [], pools=POOLS), *tasks(board, {"t": "Well?", "u": "And?"}, RESPONSES)])
    prompts = set()

    def shorter(question):
        prompts.add(question.prompt)
        return min(question.entities, key=lambda card: len(card.text))

    with Client(log_path if way == "log" else guarded.url, token=TOKENS.get(way)) as client:
        if way == "voter":
            assert client.judge(board, shorter, pool="cheap") == 2
            assert guarded.ranking(board, headers=ADMIN)["unspent"] == {"crowd": 0, "experts": 1, "cheap": 6}
            return
        assert client.judge(board, shorter, pool="cheap") == 6
        assert (client.ranking(board).unspent, prompts) == (
            {"crowd": 2, "experts": 1, "cheap": 0},
            {"Well?", "And?"},
        )
        with pytest.raises(StreamrankError, match="no pool 'chaep': its pools are 'cheap'"):
            client.judge(board, shorter, pool="chaep")


def test_a_view_is_read_like_a_board(site, log_path, board):
    votes = [won(board, "x", "y")] * 5 + [won(board, "y", "x", tags={"category": "code"})] * 2
    site.send([*entities(board, [], views={"code": {"category": "code"}}, published_entries=1), *votes])
    assert [each["entity"] for each in site.ranking(board)["entries"]] == ["x"]
    found = site.ranking(board, params={"view": "code", "search": "X"})
    assert (found["view"], [(each["entity"], each["rank"]) for each in found["entries"]]) == (
        "code",
        [("x", 2)],
    )
    record = site.http.get(f"/v1/boards/{board}/record?entity=x&view=code").json()["a"]["record"]
    assert (record["wins"], record["losses"]) == (0, 2)
    assert site.http.get(f"/v1/boards/{board}/history?view=code").json()[0]["entity"] == "y"
    for url in (site.url, log_path):
        with Client(url) as client:
            assert client.ranking(board, view="code").entries[0].entity == "y"
            assert next(client.follow(board, view="code")).entries[0].entity == "y"
            with pytest.raises(StreamrankError, match="no view 'math': its views are 'code'"):
                client.ranking(board, view="math")
    show = command("show", board, "--log", log_path, "--format", "json", "--view")
    shown, refused = (
        subprocess.run([*show, view], capture_output=True, text=True) for view in ("code", "math")
    )
    assert [each["entity"] for each in json.loads(shown.stdout)["entries"]] == ["y", "x"]
    assert (refused.returncode, "its views are 'code'" in refused.stderr) == (1, True)


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <img src=x onerror=alert(1)>",
        "[a](javascript:alert(1)) <javascript:alert(1)> ![a](https://example.org/seen.png)",
        '```"><script>\n</code></pre><script>\n```\n```html\n</pre><script>alert(1)</script>\n```',
    ],
)
def test_markdown_yields_nothing_that_runs_or_loads(text):
    html = html_of(text)
    assert not any(danger in html for danger in ("<script", "<img", 'href="javascript'))
