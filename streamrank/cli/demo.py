"""The `demo` command."""

import click

from streamrank.cli import options


@click.command()
@click.option("--log", help="A file or kafka://... to keep it in. [default: a temporary file]")
@options.asynchronous
async def demo(log: str | None) -> None:
    """Watch simulated judges answer real requests until the leaderboard converges; then audit it."""
    import secrets
    import tempfile

    from streamrank.cli.demo_show import run_demo
    from streamrank.cli.lifetime import log_to_stderr

    log_to_stderr(level="ERROR")
    with tempfile.TemporaryDirectory(prefix="streamrank-") as folder:
        # A log that is kept may hold an earlier demo.
        await run_demo(log or f"{folder}/demo.db", "demo" if log is None else f"demo-{secrets.token_hex(3)}")
