"""When two spellings are one name."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from unicodedata import normalize

from streamrank.files.records import BadFile, quoted

# Zero-width spaces and soft hyphens. The joiners stay, since some scripts spell with them.
_INVISIBLE = dict.fromkeys(map(ord, "\u200b\u2060\ufeff\u00ad"))


def tidy(name: str) -> str:
    """In one Unicode form, with one plain space between words."""
    return " ".join((name if name.isascii() else normalize("NFC", name.translate(_INVISIBLE))).split())


def folded(name: str) -> str:
    """The same for names that differ only in case, width or spacing."""
    return tidy(normalize("NFKC", name).casefold())


def check_case(names: Iterable[tuple[str, str]]) -> None:
    """Of distinct names, each with its scope. Nothing tells whether `Santos` and `SANTOS` are one."""
    spellings = defaultdict(list)
    for scope, name in names:
        spellings[scope, folded(name)].append(name)
    if alike := [" and ".join(map(quoted, each[:3])) for each in spellings.values() if len(each) > 1]:
        more = f" and {len(alike) - 5:,} more" if len(alike) > 5 else ""
        raise BadFile(
            f"some names differ only in case: {'; '.join(alike[:5])}{more}. "
            "Give --names fold to count them as one, or --names exact to keep them apart"
        )


@lru_cache(4096)
def plain(name: str) -> str:
    """Of columns and keywords: `Home Team`, `home_team` and `homeTeam` are one."""
    return re.sub(r"[\W_]+", "", normalize("NFKC", name)).casefold()
