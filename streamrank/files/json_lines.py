"""A block of JSON records, one to a line."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamrank.files.text import line_ends


class Lines(NamedTuple):
    """`text` has no last line end. A line may be blank, or have spaces around its record."""

    # Where in the file each line starts.
    numbers: Sequence[int]
    text: bytes

    def records(self) -> tuple[Sequence[int], list[bytes]]:
        """Without blank lines and spaces, and with the line of each."""
        lines = list(map(bytes.strip, self.text.split(b"\n")))
        if all(lines):
            return self.numbers, lines
        return [n for n, line in zip(self.numbers, lines, strict=True) if line], list(filter(None, lines))

    def is_tidy(self) -> bool:
        """Whether every line starts and ends with a brace."""
        if self.text[:1] + self.text[-1:] != b"{}":
            return False
        octets, ends = np.frombuffer(self.text, np.uint8), np.flatnonzero(line_ends(self.text))
        return bool((octets[ends - 1] == ord("}")).all() and (octets[ends + 1] == ord("{")).all())
