"""The list of commands."""

import typer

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

app = typer.Typer(
    help="Rankings from noisy comparisons, rebuilt and audited from an append-only log.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

app.command()(demo.demo)
app.command()(serve.run)
app.command()(serve.gateway)
app.command()(vote.vote)
app.command("import")(transfer.import_)
app.command()(transfer.export)
app.command()(pruning.prune)
app.command()(ranking.rank)
app.command()(ranking.show)
app.command()(ranking.replay)
app.command()(auditing.audit)
app.command()(evaluate.evaluate)
app.command()(explain.explain)
app.command()(explain.judges)
app.command()(explain.diff)
app.command()(explain.history)
app.command()(simulate.simulate)
