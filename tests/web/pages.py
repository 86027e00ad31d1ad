"""What the browser tests share."""

from playwright.sync_api import expect

from tests.web.site import eventually

MARKUP = '<img src=x onerror="document.title=1"> & <b>bold</b>'
PHONE = {"viewport": {"width": 375, "height": 553}, "has_touch": True, "is_mobile": True}
# Longer than the gap within which a second tap on one spot is ignored.
BETWEEN_TAPS_MS = 750


def standing(site, board, events):
    """The entities that have a vote, best first, once the ranking has that many events."""
    ranking = eventually(lambda: (found := site.ranking(board))["events"] == events and found)
    return [entry["entity"] for entry in ranking["entries"] if entry["comparisons"]]


def titles(page, count=2):
    expect(page.locator(".card")).to_have_count(count)
    return page.locator(".card .title").all_inner_texts()


def answered(site, board):
    """How many pairs are rated."""
    return sum(entry["comparisons"] for entry in site.ranking(board)["entries"]) // 2


def press(page, key):
    """Gives the pair that was on show."""
    shown = titles(page)
    page.keyboard.press(key)
    return shown


def is_too_wide(page):
    return page.evaluate("document.documentElement.scrollWidth > visualViewport.width + 1")
