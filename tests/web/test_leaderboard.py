"""The leaderboard and the other pages for readers, in a real browser."""

import random
import re

import pytest
from playwright.sync_api import expect

from streamrank import Board
from tests.support.broker import free_ports
from tests.web.pages import MARKUP, is_too_wide, titles
from tests.web.site import TOKEN_ENVIRONMENT, TOKENS, entities, serving, won


def test_a_page_asks_for_its_token(site, guarded, board, open_page):
    site.send(won(board, "x", "y"))
    page = open_page(guarded, f"/board?board={board}")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("not valid")).to_be_visible()
    page.get_by_label("Token").fill(TOKENS["reader"])
    page.keyboard.press("Enter")
    expect(page.locator("#entries bdi")).to_have_text(["x", "y"])


def test_the_leaderboard_is_live_and_text_stays_text(site, board, open_page):
    name = f"{board}/{MARKUP}"
    described = entities(name, "x")[0] | {"name": MARKUP, "description": MARKUP}
    site.send([*entities(name, "z", published_entries=2), described, won(name, "x", "y", judge=MARKUP)])
    page = open_page(site, "/")
    page.get_by_role("searchbox").fill(board)
    expect(page.locator("#boards h2")).to_have_text([name])
    page.get_by_role("link", name=name, exact=True).click()
    expect(page.locator("#entries bdi")).to_have_text([MARKUP, "z"])
    site.send([won(name, "z", "x")] * 5)
    expect(page.locator("#entries bdi")).to_have_text(["z", MARKUP])
    page.get_by_role("button", name="Show more").click()
    expect(page.locator("#entries bdi")).to_have_text(["z", MARKUP, "y"])
    assert page.locator(".range").first.bounding_box()["width"] > 10
    expect(page.locator("#history polyline")).to_have_count(3)
    page.get_by_role("button", name=MARKUP).click()
    expect(page.get_by_role("dialog")).to_contain_text("1\u20135\u20130")
    expect(page.locator("main b, main img, dialog b, dialog img")).to_have_count(0)
    page.keyboard.press("Escape")
    page.get_by_role("link", name="Vote").click()
    while MARKUP not in titles(page):
        page.keyboard.press("s")
    expect(page.locator("main b, main img")).to_have_count(0)


def proving(board, count, until, **settings):
    """The events of a `certify` board on which the earlier name always wins."""
    events = entities(board, count, strategy="certify", **settings)
    local = Board(board)
    local.apply(events)
    while not until(local.ranking()):
        votes = [won(board, *sorted(each.shown), request=each.id) for each in local.propose(2 * count)]
        local.apply(votes)
        events += votes
    return events


def marks(page):
    return page.locator("#entries tr").evaluate_all(
        "rows => rows.map(row => row.querySelector('.badge')?.textContent)"
    )


@pytest.mark.parametrize(
    ("count", "settings", "expected", "legend"),
    [
        (12, {"published_entries": 10}, ["proven"] * 12, "The whole order is proven at 95% confidence"),
        (6, {"top_k": 3}, ["top 3"] * 3 + [None] * 3, "The members of the top 3 are proven"),
        (4, {"tolerance": 0.1}, ["within 0.1"] * 4, "to beat the next with a chance above 40%"),
    ],
)
def test_marks_legend_and_record_state_the_proof(site, board, open_page, count, settings, expected, legend):
    site.send(proving(board, count, lambda ranking: ranking.settled, **settings))
    page = open_page(site, f"/board?board={board}")
    expect(page.locator("#legend")).to_contain_text(legend)
    if "published_entries" in settings:
        page.get_by_role("button", name="Show more").click()
    expect(page.locator("#entries tr")).to_have_count(count)
    assert marks(page) == expected
    page.get_by_role("button", name="e001").click()
    expect(page.get_by_role("dialog")).to_contain_text(legend)
    expect(page.get_by_role("dialog")).not_to_contain_text("could be")


def test_a_proof_under_way_marks_its_pairs_and_the_order_follows_them(site, board, open_page):
    site.send(proving(board, 8, lambda ranking: ranking.proven))
    # Votes that answer no request move the ratings, and no proof.
    (better, worse), *_ = site.ranking(board)["proven"]
    site.send([won(board, worse, better)] * 500)
    page = open_page(site, f"/board?board={board}")
    expect(page.get_by_role("button", name=better)).to_contain_text("beats")
    order = page.locator("#entries bdi").all_inner_texts()
    assert order.index(better) < order.index(worse)
    page.get_by_role("button", name=better).click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile(f"Proven to beat .*{worse}"))


def test_a_record_and_the_history_catch_up_and_say_when_they_trail(site, board, open_page):
    site.send([won(board, "x", "y"), won(board, "x", "y")])
    page = open_page(site, f"/board?board={board}", viewport={"width": 320, "height": 568})
    page.get_by_role("button", name="x", exact=True).click()
    record = page.get_by_role("dialog")
    expect(record).to_contain_text("2\u20130\u20130")
    expect(page.locator("#history li")).to_have_text(["x", "y"])
    page.route(re.compile("/record|/history"), lambda route: route.abort())
    site.send([won(board, "y", "x"), entities(board, "y")[0] | {"name": "Yellow plum of Lorraine"}])
    for age in (record.get_by_role("status"), page.locator("#history-age")):
        expect(age).to_contain_text("2 events ago")
    page.unroute_all()
    expect(record).to_contain_text("2\u20131\u20130")
    expect(record).not_to_contain_text("ago")
    expect(page.locator("#history li")).to_have_text(["x", "Yellow plum of Lorraine"])
    assert record.get_by_role("rowheader", name="Yellow plum").bounding_box()["width"] > 120
    assert not (record.evaluate("box => box.scrollWidth > box.clientWidth") or is_too_wide(page))


def test_a_large_board_is_searched_linked_and_followed_past_its_leaders(site, board, open_page):
    names, rng = [f"e{number:05}" for number in range(4_000)], random.Random(1)

    def burst():
        site.send([won(board, *rng.sample(names, 2)) for _ in range(4_000)])

    def ranked(skip, limit):
        return [e["entity"] for e in site.ranking(board, params={"skip": skip, "limit": limit})["entries"]]

    site.send(entities(board, names, strategy="none"))
    burst()
    page, rows = open_page(site, f"/board?board={board}"), "#entries bdi"
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(rows)).to_have_count(200)
    burst(), burst()
    expect(page.locator(rows)).to_have_text(ranked(0, 200))

    (wanted,) = ranked(2_999, 1)
    page.get_by_label("Jump to rank").fill("3000")
    page.keyboard.press("Enter")
    expect(page.locator(".target bdi")).to_have_text(wanted)
    expect(page.locator(".target")).to_be_in_viewport()
    page.get_by_role("searchbox").fill(wanted.upper())
    expect(page.locator("#entries .rank")).to_have_text(["3000"])
    page.get_by_role("button", name=wanted).click()
    page.get_by_role("link", name="Link to this entity").click()
    expect(page.locator(".target .rank")).to_have_text("3000")
    page.get_by_role("button", name="Show earlier").click()
    expect(page.locator("#entries .rank").first).to_have_text("2895")


def test_views_have_tabs_and_rows_have_ranges_and_an_axis(site, board, open_page):
    votes = [won(board, "x", "y")] * 90 + [won(board, "y", "x", tags={"category": "code"})] * 2
    site.send([*entities(board, [], views={"code": {"category": "code"}}), *votes])
    page, (best, _) = open_page(site, f"/board?board={board}"), site.ranking(board)["entries"]
    expect(page.locator("#entries .ranks")).to_have_text(["1", "2"])
    expect(page.locator("#entries .bounds").first).to_have_text(f"{best['low']:.0f}\u2013{best['high']:.0f}")
    assert page.locator("#axis span").count() >= 2
    page.get_by_role("link", name="code").click()
    expect(page.locator("#entries bdi")).to_have_text(["y", "x"])
    expect(page.locator("#entries .ranks")).to_have_text(["1\u20132"] * 2)
    site.send([won(board, "x", "y", tags={"category": "code"})] * 5)
    expect(page.locator("#entries bdi")).to_have_text(["x", "y"])
    page.goto(f"{site.url}/board?board={board}&view=math")
    expect(page.get_by_text("has no view 'math'")).to_be_visible()


def test_a_stopped_worker_and_a_changed_token_show(tmp_path, open_page):
    log, (port,), plus = tmp_path / "log.db", free_ports(1), "a+b/c=0123456789abcdef"
    with serving("run", "--log", log) as worker:
        worker.send(won("b", "x", "y"))
    with serving(
        "gateway",
        "--log",
        log,
        port=port,
        token=TOKENS["admin"],
        **TOKEN_ENVIRONMENT | {"STREAMRANK_READER_TOKEN": plus},
    ) as gateway:
        page = open_page(gateway, f"/board?board=b#token={plus}")
        expect(page.locator("#state")).to_have_text("Live")
        gateway.http.post("/v1/events", json=won("b", "x", "y"))
        expect(page.locator("#state")).to_have_text("Behind")
    expect(page.locator("#state")).to_have_text("Reconnecting")
    with serving("run", "--log", log, port=port, **TOKEN_ENVIRONMENT):
        page.get_by_label("Token").fill(TOKENS["reader"])
        page.keyboard.press("Enter")
        expect(page.locator("#entries .votes")).to_have_text(["2", "2"])
        expect(page.locator("#state")).to_have_text("Live")


def test_a_board_that_does_not_exist_says_so(site, board, open_page):
    expect(open_page(site, f"/board?board={board}").get_by_text("There is no such board")).to_be_visible()


def test_the_examples_on_the_api_page_work(tmp_path, open_page):
    with serving("run", "--log", tmp_path / "log.db") as site:
        page = open_page(site, "/docs")
        for path, shown in [("/v1/events", "appended"), ("/v1/boards/{board}/ranking", "fig")]:
            route = page.locator(".opblock", has=page.locator(f'[data-path="{path}"]'))
            route.locator(".opblock-summary-control").click()
            route.get_by_role("button", name="Execute").click()
            expect(route.locator(".live-responses-table")).to_contain_text(shown)
            assert site.http.get("/v1/boards/snacks/offset?wait=30").json()["reached"]
