"""The voting page, in a real browser."""

import re

from playwright.sync_api import expect

from tests.support.broker import free_ports
from tests.web.conftest import ANN
from tests.web.pages import BETWEEN_TAPS_MS, MARKUP, PHONE, answered, is_too_wide, press, standing, titles
from tests.web.site import TOKEN_ENVIRONMENT, TOKENS, answer, bearer, entities, eventually, serving, tasks

SQUARE = '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 1 1"><rect width="1" height="1"/></svg>'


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
    page.get_by_role("button", name="B is better").tap()
    assert standing(site, board, 4) == [bottom, top]
    page.get_by_role("button", name="Undo").tap()
    page.locator(".card").first.tap(position={"x": 100, "y": 100})
    expect(page.locator("#tally")).to_have_text("1 answer")
    assert standing(site, board, 6) == [top, bottom]


def test_votes_and_undos_outlast_a_reload_and_a_restart_of_the_room(tmp_path, open_page):
    source, (port,) = tmp_path / "fruit.txt", free_ports(1)
    source.write_text("\n".join("abcdefgh"))
    room = ("vote", source, "--no-browser", "--host", "0.0.0.0")
    with serving(*room, port=port) as site:
        voter, _, admin = re.findall(r"#token=(\S+)", site.output.read_text())
        page = open_page(site, f"/vote?board=fruit#token={voter}")
        loser, winner = press(page, "ArrowLeft")
        expect(page.locator("#tally")).to_have_text("1 answer")
        page.evaluate("navigator.serviceWorker.ready.then(() => true)")
        judge = page.evaluate("localStorage.lastJudge")
        held = f"/v1/boards/fruit/held?judge={judge}"
        ahead = eventually(
            lambda: len(found := site.http.get(held, headers=bearer(admin)).json()) == 2 and found
        )
        # Somebody else closes what this voter holds.
        site.send([answer(each, outcome="skip") for each in ahead], headers=bearer(admin))
    page.keyboard.press("u")
    assert press(page, "ArrowRight") == [loser, winner]
    press(page, "t")
    page.reload()
    expect(page.locator("#waiting")).to_have_text("2 waiting")
    with serving(*room, port=port, token=admin) as site:
        expect(page.locator("#waiting")).to_be_hidden()
        expect(page.locator("#tally")).to_have_text("2 answers")
        # Eight entities, a vote, two skips, its undoing, its correction and a tie.
        order = standing(site, "fruit", 14)
        assert (order.index(winner) < order.index(loser), answered(site, "fruit")) == (True, 2)
        page.get_by_role("button", name="Undo").click()
        expect(page.locator("#tally")).to_have_text("1 answer")
        eventually(lambda: answered(site, "fruit") == 1)
        expect(page.get_by_role("alert")).to_have_count(0)


def test_waiting_votes_outlast_a_new_room_token(site, log_path, board, open_page):
    site.send(entities(board, 4))
    (port,), new = free_ports(1), "new-0123456789abcdef"
    with serving("gateway", "--log", log_path, port=port, **TOKEN_ENVIRONMENT) as first:
        page = open_page(first, f"/vote?board={board}#token={TOKENS['voter']}")
        titles(page)
    shown = press(page, "ArrowLeft")
    with serving(
        "gateway", "--log", log_path, port=port, **TOKEN_ENVIRONMENT | {"STREAMRANK_VOTER_TOKEN": new}
    ):
        page.get_by_label("Token").fill(new)
        page.keyboard.press("Enter")
        expect(page.locator("#tally")).to_have_text("1 answer")
        assert standing(site, board, 5) == shown


def test_a_log_made_anew_starts_the_count_again(tmp_path, open_page):
    (port,), page = free_ports(1), None
    for log in ("old.db", "new.db"):
        with serving("run", "--log", tmp_path / log, port=port) as site:
            site.send(entities("b", 2, budget=1))
            page = page or open_page(site, "/vote?board=b")
            titles(page)
            expect(page.locator("#tally")).to_have_text("0 answers")
            with page.expect_response(re.compile(r"/surplus")):
                page.keyboard.press("ArrowLeft")
            expect(page.get_by_text("All done")).to_be_visible()


def test_a_hung_or_lost_question_is_told_and_recovered(site, board, open_page):
    site.send(entities(board, 2, open_requests=1))
    page, hung = open_page(site, "/healthz"), []

    def lose(route):
        route.fetch()
        hung.append(route)

    page.route("**/next?*", lose, times=1)
    page.goto(f"{site.url}/vote?board={board}")
    expect(page.get_by_role("alert")).to_contain_text("Trying again")
    hung[0].fulfill(status=200, content_type="application/json", body='{"id": "cut sho')
    assert sorted(titles(page)) == ["e000", "e001"]
    expect(page.get_by_role("alert")).to_be_hidden()


def test_a_room_finishes_its_budget_without_a_slow_voter_and_tells_them(site, guarded, board, open_page):
    site.send(entities(board, 4, budget=2))
    link = f"/vote?board={board}#token={TOKENS['voter']}"
    slow = open_page(guarded, link)
    titles(slow)
    late = open_page(guarded, link)
    titles(late)
    late.context.set_offline(True)
    quick = open_page(guarded, link)
    for count in ("1 answer", "2 answers"):
        press(quick, "ArrowLeft")
        expect(quick.locator("#tally")).to_have_text(count)
    for page in (quick, slow):
        expect(page.get_by_text("All done")).to_be_visible()
    press(late, "ArrowLeft")
    late.context.set_offline(False)
    expect(late.get_by_text("1 answer of yours came after the budget was spent")).to_be_visible()
    expect(late.locator("#tally")).to_have_text("0 answers")
    expect(quick.locator("#tally")).to_have_text("2 answers")
    assert answered(site, board) == 2


def test_reading_a_long_card_casts_no_vote(site, board, open_page):
    site.send([each | {"description": "word " * 2000} for each in entities(board, 3)])
    page = open_page(site, f"/vote?board={board}")
    titles(page)
    page.get_by_role("button", name="Skip").click()
    expect(page.locator("#tally")).to_have_text("1 answer")
    shown = titles(page)
    for key in ("Space", "ArrowDown"):
        page.evaluate("scrollTo(0, 0)")
        page.keyboard.press(key)
        eventually(lambda: page.evaluate("scrollY") > 0)
    page.mouse.dblclick(200, 300)
    page.keyboard.press("Shift+ArrowRight")
    page.mouse.down()
    page.mouse.move(400, 400)
    page.mouse.up()
    page.mouse.click(900, 300)
    page.get_by_role("button", name="A is better").click()
    assert standing(site, board, 5) == shown
    expect(page.locator("#tally")).to_have_text("2 answers")


def test_a_double_tap_is_one_action(site, board, open_page):
    site.send(entities(board, 8))
    page = open_page(site, f"/vote?board={board}", **PHONE)
    judge, touches = (
        eventually(lambda: page.evaluate("localStorage.judge")),
        page.context.new_cdp_session(page),
    )
    for target, count in [("#tie", 1), ("#skip", 2), (".card", 3), ("#undo", 2)]:
        eventually(lambda: len(site.http.get(f"/v1/boards/{board}/held?judge={judge}").json()) == 2)
        page.wait_for_timeout(BETWEEN_TAPS_MS)
        box, now = page.locator(target).first.bounding_box(), page.evaluate("Date.now() / 1000")
        spot = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        # Stamped, so that a slow machine does not stretch the gap.
        for step, (kind, points) in enumerate([("touchStart", [spot]), ("touchEnd", [])] * 2):
            touches.send(
                "Input.dispatchTouchEvent",
                {"type": kind, "touchPoints": points, "timestamp": now + step * 0.06},
            )
        expect(page.locator("#waiting")).to_be_hidden()
        expect(page.locator("#tally")).to_contain_text(f"{count} answer")
    assert standing(site, board, 12)


def test_a_list_of_five_fits_a_small_phone_and_a_long_one_starts_at_its_top(site, board, open_page):
    site.send(entities(board, 7, list_size=5))
    page = open_page(site, f"/vote?board={board}", **PHONE)
    titles(page, 5)
    for card in page.locator(".card").all():
        expect(card).to_be_in_viewport(ratio=0.99)
    site.send(
        [
            *entities(f"{board}-2", [], list_size=5),
            *(e | {"description": "word " * 60} for e in entities(f"{board}-2", 7)),
        ]
    )
    page.goto(f"{site.url}/vote?board={board}-2")
    expect(page.locator("#choices button")).to_have_text(list("12345"))
    page.locator(".card").last.scroll_into_view_if_needed()
    page.locator("#choices button").last.tap()
    expect(page.locator("#tally")).to_have_text("1 answer")
    titles(page, 5)
    assert (page.evaluate("scrollY"), is_too_wide(page)) == (0, False)


def test_a_second_tab_replaces_the_answer_and_a_second_device_is_told_that_it_did_not(
    site, guarded, board, open_page
):
    site.send(entities(board, 2, open_requests=1))
    link = f"/vote?board={board}#token={ANN}"
    first, device = open_page(guarded, link), open_page(guarded, link)
    tab = first.context.new_page()
    tab.goto(guarded.url + link)
    left, right = titles(first)
    assert titles(tab) == titles(device) == [left, right]
    first.keyboard.press("ArrowLeft")
    expect(tab.locator("#tally")).to_have_text("1 answer")
    device.keyboard.press("ArrowRight")
    expect(device.get_by_role("alert")).to_contain_text("The first answer counts")
    expect(device.locator("#tally")).to_have_text("0 answers")
    assert standing(site, board, 4) == [left, right]
    tab.keyboard.press("ArrowRight")
    expect(tab.get_by_role("alert")).to_contain_text("replaces")
    assert (standing(site, board, 6), answered(site, board)) == ([right, left], 1)
    expect(first.locator("#tally")).to_have_text("1 answer")


def test_a_card_whose_image_failed_takes_no_vote_until_it_loads(site, board, open_page):
    site.send([each | {"image_urls": [f"/images/{each['entity']}.svg"]} for each in entities(board, 2)])
    page = open_page(site, f"/vote?board={board}")
    expect(page.get_by_text("The image did not load.")).to_have_count(2)
    page.locator(".title").first.click()
    for key in ("ArrowLeft", "ArrowDown", "1"):
        page.keyboard.press(key)
    page.route("**/images/*", lambda route: route.fulfill(content_type="image/svg+xml", body=SQUARE))
    expect(page.locator(".card.ready")).to_have_count(2)
    left, right = press(page, "ArrowRight")
    assert standing(site, board, 3) == [right, left]


def test_a_board_that_does_not_exist_says_so_until_it_does(site, board, open_page):
    page = open_page(site, f"/vote?board={board}")
    expect(page.get_by_text("There is no such board")).to_be_visible()
    site.send(entities(board, 2))
    assert sorted(titles(page)) == ["e000", "e001"]


def test_a_task_is_readable_on_a_phone_and_names_nobody(site, guarded, board, open_page):
    code = "```python\ndef f():\n    return '" + "long" * 60 + "'\n```"
    table = "|" + " heading |" * 12 + "\n|" + "---|" * 12
    responses = {"secret-long": f"# Title\n{code}\n{table}\n\n" + "word " * 2000, "secret-short": MARKUP}
    site.send(tasks(board, {"t": "Write **code**."}, responses))
    page = open_page(guarded, f"/vote?board={board}#token={TOKENS['voter']}", **PHONE)
    expect(page.locator("#task strong")).to_have_text("code")
    expect(page.locator(".card pre .k")).to_have_text(["def", "return"])
    expect(page.get_by_text(MARKUP)).to_be_attached()
    cards = page.locator(".card")
    assert page.locator("#task").bounding_box()["y"] < cards.first.bounding_box()["y"]
    assert (is_too_wide(page), cards.first.bounding_box()["width"] > 330) == (False, True)
    assert "secret" not in page.content() + page.evaluate("JSON.stringify(localStorage)")
    side = "A" if MARKUP in cards.first.inner_text() else "B"
    page.get_by_text("word word").tap()
    page.get_by_role("button", name=f"{side} is better").tap()
    assert standing(site, board, 4) == ["secret-short", "secret-long"]
