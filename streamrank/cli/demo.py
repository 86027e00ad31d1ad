"""The `demo` command."""

from typing import Annotated

import typer

from streamrank.cli.options import command


@command
async def demo(
    log: Annotated[
        str | None, typer.Option(help="A file or kafka://... to keep it in. [default: a temporary file]")
    ] = None,
) -> None:
    """Watch simulated judges answer real requests until the leaderboard converges; then audit it."""
    import secrets
    import tempfile

    from streamrank.cli.demo_show import run_demo
    from streamrank.cli.lifetime import log_to_stderr

    log_to_stderr(level="ERROR")
    with tempfile.TemporaryDirectory(prefix="streamrank-") as folder:
        # A log that is kept may hold an earlier demo.
        await run_demo(log or f"{folder}/demo.db", "demo" if log is None else f"demo-{secrets.token_hex(3)}")
