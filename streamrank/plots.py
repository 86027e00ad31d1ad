"""Draws figures. Needs the `plot` extra."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from streamrank.errors import StreamrankError

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@contextmanager
def figure(path: Path | None, height: float = 4.5) -> Iterator["Axes"]:
    """Axes that are saved on the way out if there is a path, in the format that its ending names."""
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        raise StreamrankError('plots need matplotlib: in the checkout, run pip install ".[plot]"') from None
    # A name such as $x$ is text, not a formula.
    with rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        drawing = Figure(figsize=(8, height), dpi=130, layout="constrained")
        if path and path.suffix[1:].lower() not in drawing.canvas.get_supported_filetypes():
            raise StreamrankError(f"cannot draw to {path}: end its name with .png, .svg or .pdf")
        axes = drawing.add_subplot()
        axes.grid(alpha=0.25)
        yield axes
        if path:
            drawing.savefig(path)
