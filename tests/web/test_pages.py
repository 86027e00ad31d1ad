"""The pages, in a real browser."""

import pytest
from playwright.sync_api import expect

from tests.web.site import TOKENS, entities, eventually, won

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'


@pytest.fixture
def open_page(browser):
    """Fails the test if a page throws, breaks its content policy, or loads anything from elsewhere."""
    contexts, faults = [], []

    def opened(site, path, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda said: "Content Security Policy" in said.text and faults.append(said.text))
        page.on("request", lambda r: r.url.startswith((site.url, "data:")) or faults.append(r.url))
        page.goto(site.url + path)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not faults


def standing(site, board, events):
    """The entities that have a vote, best first, once the ranking has that many events."""
    ranking = eventually(lambda: (found := site.ranking(board))["events"] == events and found)
    return [entry["entity"] for entry in ranking["entries"] if entry["comparisons"]]


def titles(page, count=2):
    expect(page.locator(".card")).to_have_count(count)
    return page.locator(".card .title").all_inner_texts()


def test_keys_vote_undo_tie_and_skip(site, board, open_page):
    site.send(entities(board, 6))
    page = open_page(site, f"/vote?board={board}")
    left, right = titles(page)
    page.keyboard.press("ArrowRight")
    assert standing(site, board, 7) == [right, left]
    page.keyboard.press("u")
    assert (standing(site, board, 8), titles(page)) == ([], [left, right])
    page.keyboard.press("ArrowLeft")
    assert standing(site, board, 9) == [left, right]
    page.get_by_role("button", name="Skip").click()
    assert standing(site, board, 10) == [left, right]
    tied = titles(page)
    page.get_by_role("button", name="Tie").click()
    assert set(standing(site, board, 11)) == {left, right, *tied}
    expect(page.locator("#tally")).to_have_text("3 answers")


def test_the_next_pair_is_loaded_and_a_vote_outlasts_an_outage(site, board, open_page):
    site.send(entities(board, 6))
    page = open_page(site, f"/vote?board={board}")
    first = titles(page)
    judge = page.evaluate("localStorage.judge")
    eventually(lambda: len(site.http.get(f"/v1/boards/{board}/held?judge={judge}").json()) == 2)
    page.context.set_offline(True)
    eventually(lambda: not page.evaluate("navigator.onLine"))
    page.keyboard.press("ArrowLeft")
    assert titles(page) != first
    expect(page.get_by_role("alert")).to_contain_text("Trying again")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()
    assert standing(site, board, 7) == first


def test_a_reload_keeps_the_only_request_and_a_list_takes_a_number(site, board, open_page):
    site.send(entities(board, 5, list_size=3, budget=1))
    page = open_page(site, f"/vote?board={board}")
    shown = titles(page, 3)
    page.reload()
    assert titles(page, 3) == shown
    page.keyboard.press("3")
    expect(page.get_by_text("All done")).to_be_visible()
    assert standing(site, board, 7)[0] == shown[2]


def test_a_voter_on_a_phone(site, guarded, board, open_page):
    site.send([each | {"description": "word " * 400} for each in entities(board, ["x" * 300, "y", "z"])])
    phone = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}
    page = open_page(guarded, f"/vote?board={board}#token={TOKENS['voter']}", color_scheme="dark", **phone)
    top, bottom = titles(page)
    assert "token" not in page.url
    expect(page.get_by_role("link", name="Leaderboard")).to_be_hidden()
    for button in page.get_by_role("button").all():
        expect(button).to_be_in_viewport(ratio=0.99)
    page.locator(".card").last.tap()
    assert standing(site, board, 4) == [bottom, top]
    page.get_by_role("button", name="Undo").tap()
    page.locator(".card").first.tap()
    expect(page.locator("#tally")).to_have_text("1 answer")
    assert standing(site, board, 6) == [top, bottom]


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


def test_the_api_documents_itself_offline(site, open_page):
    page = open_page(site, "/docs")
    expect(page.get_by_text("/v1/boards/{board}/next")).to_be_visible()
