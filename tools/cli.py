"""The `farwatch` entry point. It only dispatches: a subcommand's module is imported when that subcommand is called."""

import importlib
import logging
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import Annotated, NamedTuple

import typer

from farwatch.edge.errors import OUT_OF_MEMORY, FarwatchError, InputError, is_out_of_memory


class Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "demo": Command("tools.commands.demo", "Find a tiny walker in a generated scene."),
    "scan": Command("tools.commands.scan", "Find the events in a video or a folder of images."),
    "up": Command("tools.commands.up", "Run cameras, a broker and the hub on this machine."),
    "run": Command("edge.commands.run", "Watch a source and publish its events."),
    "tail": Command("tools.commands.tail", "Show a fleet's alerts as they come."),
    "hub": Command("tools.commands.hub", "Label events, tell people, and serve the console."),
    "notify": Command("tools.commands.notify", "Relay alerts and camera faults to phones, chats and e-mail."),
    "console": Command("tools.commands.console", "Serve the page that shows and tunes a fleet's cameras."),
    "fleet": Command("tools.commands.fleet", "Plan, sign and roll out the configs of a fleet."),
    "check": Command("edge.commands.check", "Check a config, its camera and its broker on this board."),
    "install": Command("edge.commands.install", "Set up or remove the systemd service."),
    "record": Command("edge.commands.record", "Save footage from the camera."),
    "calibrate": Command("tools.commands.calibrate", "Set thresholds from a budget of false events."),
    "train": Command("tools.commands.train", "Train the second look, or adapt it to a site."),
    "parity": Command("tools.commands.parity", "Check the integer kernels against the float reference."),
    "bench": Command("tools.commands.bench", "Measure speed, footprint, event cost, soak and fleet."),
    "evaluate": Command("tools.commands.evaluate", "Measure accuracy on labelled clips, beside other methods."),
    "experiment": Command("tools.commands.experiment", "Measure accuracy on camouflaged targets under noise."),
    "export-onnx": Command("tools.commands.export_onnx", "Write a profile's filter banks as an ONNX model."),
}

EXTRA_OF_MODULE = {
    "apprise": "notify",
    "onnx": "onnx",
    "onnxruntime": "onnx",
    "cheroot": "tools",
    "flask": "tools",
    "flask_wtf": "tools",
    "jinja2": "tools",
    "limits": "tools",
    "matplotlib": "tools",
    "setproctitle": "tools",
    "werkzeug": "tools",
    "torch": "train",
}


def _overview(show_version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Find small, rare, far-away events in a camera's view. `farwatch COMMAND --help` explains a command."""
    if not show_version:
        raise InputError("no command given; `farwatch --help` lists them")
    print(f"farwatch {version('farwatch')}")


def _dispatch(arguments: list[str]) -> object:
    # Plain help, since Rich would take a table's name, such as [mqtt], for markup and drop it.
    settings = {"help_option_names": ["-h", "--help"], "max_content_width": 120}
    app = typer.Typer(add_completion=False, rich_markup_mode=None, context_settings=settings)
    program = "farwatch"
    if arguments and arguments[0] in COMMANDS:
        name, *arguments = arguments
        program += f" {name}"
        entry = importlib.import_module(f"farwatch.{COMMANDS[name].module}").main
        if isinstance(entry, typer.Typer):  # a command with commands of its own
            app.info.help, app.info.cls = entry.info.help, entry.info.cls
            app.registered_commands = entry.registered_commands
        else:
            app.command()(entry)
    else:
        app.callback(invoke_without_command=True)(_overview)
        for name, command in COMMANDS.items():
            app.command(name, help=command.summary)(lambda: None)  # only listed here; the branch above runs it
    return typer.main.get_command(app).main(arguments, program, standalone_mode=False)


def _fail(message: str, status: int) -> int:
    print("farwatch:", *message.splitlines(), file=sys.stderr)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status."""
    logging.basicConfig(format="farwatch: %(message)s")
    logging.getLogger("farwatch").setLevel(logging.INFO)
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
    except FarwatchError as error:
        return _fail(str(error), error.exit_status)
    except typer.TyperException as error:
        return _fail(error.format_message(), InputError.exit_status)
    except ModuleNotFoundError as error:
        if (package := str(error.name).partition(".")[0]) not in EXTRA_OF_MODULE:
            raise
        install = f'{sys.executable} -m pip install ".[{EXTRA_OF_MODULE[package]}]"'
        return _fail(f"this needs {package}; in the farwatch checkout, run: {install}", InputError.exit_status)
    except Exception as error:
        if is_out_of_memory(error):
            return _fail(OUT_OF_MEMORY, FarwatchError.exit_status)
        if not isinstance(error, OSError):
            raise
        return _fail(str(error), FarwatchError.exit_status)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    return status if isinstance(status, int) else 0


if __name__ == "__main__":
    sys.exit(main())
