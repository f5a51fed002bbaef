"""The `boxwood` command. Its modules import the rest of the package only once a command runs."""

import atexit
import gc
import os
import signal
import sys
import threading
import warnings

import typer

from boxwood import __version__
from boxwood.cli import audit, commands, compile, properties
from boxwood.cli.groups import Command, with_option_groups
from boxwood.cli.streams import make_printing_safe
from boxwood.errors import BoxwoodError, InputError, ModelError

_OBJECTS_BETWEEN_COLLECTIONS = 5_000_000

app = typer.Typer(
    add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False
)
for command in (*commands.ALL, *properties.ALL, *audit.ALL, compile.compile):
    app.command(cls=Command)(with_option_groups(command))


@app.callback(invoke_without_command=True)
def _options(version: bool = typer.Option(False, "--version", help="Show the version.")) -> None:
    """Prove things about a fitted model's own predictions, or find an input that breaks them."""
    if version:
        print(f"boxwood {__version__}")
        raise typer.Exit


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that solvers are stopped and files removed
    try:
        app(prog_name="boxwood")
    except Exception as error:  # Python would exit with 1, which means "violated"
        if os.environ.get("BOXWOOD_TRACEBACK"):
            raise
        cause = error if isinstance(error, BoxwoodError) else f"{error!r}; BOXWOOD_TRACEBACK=1 shows where"
        print(f"error: {cause}", file=sys.stderr)
        sys.exit(commands.BAD_INPUT if isinstance(error, InputError | ModelError) else commands.FAILED)


def run() -> None:
    """`main`, as a program. It does not wait for a solver that is slow to notice that it was stopped."""
    make_printing_safe()
    # Importing and compiling make millions of objects that live to the end. Do not search them for garbage.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        main()
    except SystemExit as stop:
        supervise = sys.modules.get("boxwood.backends.supervise")
        if supervise and any(thread.name == supervise.STOPPER for thread in threading.enumerate()):
            sys.stdout.flush()
            os._exit(int(stop.code or 0))
        raise
