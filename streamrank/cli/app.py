"""The list of commands."""

import signal
from typing import Any

import click

from streamrank.cli import (
    auditing,
    demo,
    evaluate,
    explain,
    pruning,
    ranking,
    serve,
    simulate,
    transfer,
    vote,
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(128 + signal.SIGINT)


app = _Commands(
    help="Rankings from noisy comparisons, rebuilt and audited from an append-only log.",
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120},
    commands=[
        *(demo.demo, serve.run, serve.gateway, vote.vote),
        *(transfer.import_, transfer.export, pruning.prune),
        *(ranking.rank, ranking.show, ranking.replay, auditing.audit),
        *(evaluate.evaluate, explain.explain, explain.judges, explain.diff, explain.history),
        simulate.simulate,
    ],
)
