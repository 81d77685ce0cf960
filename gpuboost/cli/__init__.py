"""The `gpuboost` command. Each subcommand imports what it needs when it runs."""

import os
import signal
import sys
import warnings
from dataclasses import fields
from typing import Any

import typer

from gpuboost import other_libraries
from gpuboost.cli.commands.evaluate import evaluate
from gpuboost.cli.commands.explain import explain
from gpuboost.cli.commands.export import export
from gpuboost.cli.commands.fit import fit
from gpuboost.cli.commands.info import info
from gpuboost.cli.commands.predict import predict
from gpuboost.cli.settings import EstimatorOptions
from gpuboost.tables.names import printable

app = typer.Typer(
    help="Ordered gradient boosting on the GPU, with the same model on every device.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (fit, predict, evaluate, explain, export, info):
    app.command()(command)


def main() -> None:
    """Run the command in `sys.argv`, and exit with its status."""
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # which tidies up
    try:
        status = run(sys.argv[1:])
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else 1
    os._exit(status)  # a thread of Arrow's that called Python as it shut down would abort


def run(arguments: list[str]) -> int:
    """Run one command, and return its exit status. An error is one line on standard error."""
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _say("warning", message)
            try:
                return app(arguments or ["--help"], "gpuboost", standalone_mode=False) or 0
            finally:
                sys.stdout.flush()
    except (ValueError, OSError, MemoryError, RuntimeError, ImportError) as error:
        _say("error", error)
        return 1
    except Exception as error:
        if not hasattr(error, "format_message"):  # which marks Typer's errors of usage
            raise
        _say("error", _usage_fault(error))
        return 2


def _usage_fault(error: Any) -> str:
    """Return the message for a usage error.

    Another library's option gets advice, in the place of Typer's guess at a misspelling.
    """
    option = getattr(error, "option_name", "")
    name = option.lstrip("-").replace("-", "_")
    ours, advice = other_libraries.our_name(name), other_libraries.difference(name)
    if ours in {field.name for field in fields(EstimatorOptions)}:
        advice = f"gpuboost calls it --{str(ours).replace('_', '-')}."
    if advice and hasattr(error, "possibilities"):  # which only an unknown option has
        return f"No such option: {option}. {advice}"
    return error.format_message()


def _say(kind: str, message: object) -> None:
    print(f"gpuboost: {kind}: {printable(' '.join(str(message).split()))}", file=sys.stderr)
