"""Runs the benchmarks named as arguments, or all of them, and prints a Markdown table for each."""

import importlib
import os
import sys

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
SECTIONS = (
    "throughput",
    "responsiveness",
    "isolation",
    "commands",
    "click_files",
    "transfer",
    "http",
    "strategies",
    "accuracy",
    "real",
    "search",
    "evaluation",
    "scale",
    "retention",
    "idle",
)

if unknown := set(sys.argv[1:]) - set(SECTIONS):
    sys.exit(f"no benchmark {min(unknown)}; there are: {', '.join(SECTIONS)}")
for section in sys.argv[1:] or SECTIONS:
    print(f"\n## {section}\n\n| Work | Measured | Target |\n|---|---|---|", flush=True)
    for row in importlib.import_module(f"tests.benchmarks.{section}").run():
        print(f"| {' | '.join(row)} |", flush=True)
