"""Holds what both programs share: common options, signals, exit codes and safe output."""

import asyncio
import atexit
import gc
import io
import os
import signal
import sys
import threading
from collections.abc import Coroutine
from typing import Annotated, Any, TypeVar

import typer

from watcherd.errors import UsageError, WatcherdError

_VISIBLE_CONTROL_CODES = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\n\t"},
    **{code: f"\\x{code:x}" for code in range(0x7F, 0xA0)},
}


def inert(text: str) -> str:
    """Replaces control codes, which file names, labels and hits may hold, with visible text."""
    return text.translate(_VISIBLE_CONTROL_CODES)


def program() -> typer.Typer:
    return typer.Typer(
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["--help", "-h"]},
    )


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"watcherd {version('watcherd')}")
        raise typer.Exit


Version = Annotated[
    bool,
    typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version."),
]


T = TypeVar("T")


class StoppedError(WatcherdError):
    """A signal or Ctrl-C came, and the work has been wound up."""


def run_until_stopped(work: Coroutine[Any, Any, T]) -> T:
    """Runs a coroutine until it ends, or until a signal cancels it and raises StoppedError.

    Further signals are ignored, so that it can finish cleaning up.
    """

    async def guarded() -> T:
        task = asyncio.create_task(work)
        # A closed terminal must not orphan Spark or the demo's daemon. nohup is respected.
        hang_up = [] if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else [signal.SIGHUP]
        is_main = threading.current_thread() is threading.main_thread()  # no other gets signals
        for number in (signal.SIGTERM, signal.SIGINT, *hang_up) if is_main else ():
            asyncio.get_running_loop().add_signal_handler(
                number, lambda: task.cancelling() or task.cancel()
            )
        try:
            return await task
        except asyncio.CancelledError:
            raise StoppedError("Stopped. A run that was under way is queued again.") from None

    return asyncio.run(guarded())


def _refuse_what_is_not_text(argument: str) -> None:
    try:
        argument.encode()
    except UnicodeEncodeError:
        shown = os.fsencode(argument).decode(errors="backslashreplace")
        raise UsageError(f"The argument '{shown}' is not UTF-8 text. Type it in UTF-8.") from None


def run_program(app: typer.Typer, arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label may not fit the locale
    try:
        for argument in sys.argv[1:]:
            _refuse_what_is_not_text(argument)
        app(arguments)
    except (WatcherdError, OSError) as error:
        print(inert(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        atexit.register(gc.freeze)  # skips the garbage collection at exit
