"""`python -m streamrank.schemas FOLDER` writes the schemas there."""

import json
from pathlib import Path

import click

from streamrank.schemas import documents


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def write(folder: Path) -> None:
    """Write the JSON Schemas and the AsyncAPI document into FOLDER."""
    for name, document in documents().items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")


if __name__ == "__main__":
    write()
