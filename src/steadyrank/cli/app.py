"""The list of commands, and what becomes of errors, warnings and Ctrl-C."""

import atexit
import gc
import io
import sys
import traceback
import warnings
from collections.abc import Sequence
from importlib import import_module
from importlib.metadata import version
from typing import Annotated

import typer

from steadyrank.cli.output import printable, say
from steadyrank.cli.spelling import as_flag
from steadyrank.core.errors import InputError, InputTypeError, SteadyrankError, options_spelled

# In the order of the help page. Each is the function of that name in the module of that name.
COMMANDS = ("demo", "fit", "predict", "recommend", "update", "solve", "decompose", "video", "reproduce")

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
_OBJECTS_BETWEEN_COLLECTIONS = 1_000_000  # imports make many, and none of them is garbage


def _show_version(asked: bool) -> None:
    if asked:
        print(f"steadyrank {version('steadyrank')}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Fill the gaps in a table, find its outliers, predict ratings: robust low-rank matrix estimation.

    \b
    Examples:
      steadyrank demo
      steadyrank fit sensors.csv --missing -200 --out result
      steadyrank fit --help
    """


def _build_app() -> typer.Typer:
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 110}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)
    app.callback()(_root)
    for name in COMMANDS:
        app.command(name)(getattr(import_module(f"steadyrank.cli.{name}"), name))
    return app


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit code: 0 done, 1 failed, 2 bad usage or input, 130 interrupted."""
    if arguments is None:
        arguments = sys.argv[1:]
        # The process is ours. Leaving Numba's and Matplotlib's objects to the system shortens its exit.
        atexit.register(gc.freeze)
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    arguments = list(arguments) or ["--help"]
    command = typer.main.get_command(_build_app())
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label need not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    with warnings.catch_warnings(), options_spelled(as_flag):
        warnings.showwarning = lambda message, *_, **__: say("warning", message)
        try:
            return command.main(arguments, "steadyrank", standalone_mode=False) or 0
        except KeyboardInterrupt:
            return INTERRUPTED
        except typer.TyperException as error:
            name = f"steadyrank {arguments[0]}" if arguments[0] in COMMANDS else "steadyrank"
            say("error", f"{error.format_message()} See '{name} --help'.")
            return BAD_INPUT
        except OSError as error:
            say("error", f"{error.filename}: {error.strerror}" if error.filename else error)
            return BAD_INPUT if isinstance(error, FileNotFoundError | IsADirectoryError) else FAILED
        except (InputError, InputTypeError) as error:
            say("error", error)
            return BAD_INPUT
        except (SteadyrankError, MemoryError, ImportError) as error:
            say("error", str(error) or "out of memory")
            return FAILED
        except Exception:
            print(printable(traceback.format_exc()), end="", file=sys.stderr)
            say(
                "error",
                f"this is a bug in steadyrank {version('steadyrank')}; report it with the lines above",
            )
            return FAILED
