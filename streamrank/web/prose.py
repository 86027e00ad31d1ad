"""Prompts and answers, from Markdown to HTML that is safe to show."""

from threading import Lock

from cachetools import LRUCache, cached
from markdown_it import MarkdownIt
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_KEPT_CHARACTERS = 20_000_000
# Some lexers take quadratic time on broken code.
_LONGEST_HIGHLIGHTED = 8_000


def _highlighted(code: str, language: str, _: str) -> str:
    """An empty result leaves the code plain."""
    if len(code) > _LONGEST_HIGHLIGHTED:
        return ""
    try:
        return str(highlight(code, get_lexer_by_name(language), HtmlFormatter(nowrap=True)))
    except ClassNotFound:
        return ""


# Raw HTML is escaped. An image becomes a link, since loading it would tell its host who is reading.
_markdown = MarkdownIt("js-default", {"breaks": True, "highlight": _highlighted}).disable("image")


@cached(LRUCache(_KEPT_CHARACTERS, len), lock=Lock())
def html_of(text: str) -> str:
    html: str = _markdown.render(text)
    return html
