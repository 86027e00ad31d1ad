"""When two spellings are one name."""

import re
from functools import lru_cache
from unicodedata import normalize

# Zero-width spaces and soft hyphens. The joiners stay, since some scripts spell with them.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad"))


def tidy(name: str) -> str:
    """In one Unicode form, with one plain space between words."""
    return " ".join((name if name.isascii() else normalize("NFC", name.translate(_INVISIBLE))).split())


def folded(name: str) -> str:
    """The same for names that differ only in case, width or spacing."""
    return tidy(normalize("NFKC", name).casefold())


@lru_cache(4096)
def plain(name: str) -> str:
    """Of columns and keywords: `Home Team`, `home_team` and `homeTeam` are one."""
    return re.sub(r"[\W_]+", "", name).casefold()
