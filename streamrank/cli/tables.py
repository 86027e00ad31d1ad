"""Plain aligned text. Names are users' text, so nothing in them is markup or a terminal command."""

from collections.abc import Iterable, Sequence

from rich.cells import cell_len

_WIDEST_PADDED = 60


def printable(text: str, *, keep_newlines: bool = False) -> str:
    if text.isprintable():
        return text
    kept = "\n\u200c\u200d\xa0" if keep_newlines else "\u200c\u200d\xa0"
    return "".join(char if char.isprintable() or char in kept else repr(char)[1:-1] for char in text)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[str] = ()) -> str:
    """Columns named in `left` hold text; the others hold numbers and are aligned right."""
    columns = []
    for cells in zip(header, *rows, strict=True):
        if cells[0] in left:
            texts = [printable(cell) for cell in cells]
            lengths = [len(text) if text.isascii() else cell_len(text) for text in texts]
            width = min(max(lengths), _WIDEST_PADDED)
            columns.append(
                [text + " " * (width - length) for text, length in zip(texts, lengths, strict=True)]
            )
        else:
            width = max(map(len, cells))
            columns.append([cell.rjust(width) for cell in cells])
    return "\n".join(["  ".join(row).rstrip() for row in zip(*columns, strict=True)])
