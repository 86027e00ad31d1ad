"""Draws to a file. Needs the `plot` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from streamrank.errors import StreamrankError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@contextmanager
def figure(path: Path) -> Iterator["Axes"]:
    """Axes that are saved on the way out, in the format that the path's ending names."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        raise StreamrankError('plots need matplotlib: in the checkout, run pip install ".[plot]"') from None
    # A name such as $x$ is text, not a formula.
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        drawing = Figure(figsize=(8, 4.5), dpi=130, layout="constrained")
        if path.suffix[1:].lower() not in drawing.canvas.get_supported_filetypes():
            raise StreamrankError(f"cannot draw to {path}: end its name with .png, .svg or .pdf")
        axes = drawing.add_subplot()
        axes.grid(alpha=0.25)
        yield axes
        drawing.savefig(path)
