import collections
import importlib
import subprocess
import sys

import cv2
import numpy as np
import pytest
import typer

from farwatch.edge.errors import OUT_OF_MEMORY
from farwatch.tools.cli import COMMANDS, EXTRA_OF_MODULE, main


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_loads_and_explains_itself(name, capsys):
    assert main([name, "--help"]) == 0
    usage = capsys.readouterr().out.partition("\n")[0]
    assert (f"farwatch {name}" in usage, "[[" in usage) == (True, False)


def test_help_keeps_its_brackets_and_cuts_no_summary_short(capsys):
    main(["console", "--help"])
    assert "[mqtt]" in capsys.readouterr().out
    for arguments in (["--help"], ["fleet", "--help"]):
        main(arguments)
        assert "..." not in capsys.readouterr().out.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("arguments", "extra"), [("console mqtt://127.0.0.1", "tools"), ("notify", "notify"), ("export-onnx", "onnx")]
)
def test_a_command_without_its_extra_prints_the_install_line(arguments, extra):
    hide = f"import sys; sys.modules.update(dict.fromkeys({[*EXTRA_OF_MODULE]}))"
    run = f"from farwatch.tools.cli import main; sys.exit(main({arguments.split()}))"
    done = subprocess.run([sys.executable, "-c", f"{hide}; {run}"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.partition("run: ")[2]) == (
        2,
        f'{sys.executable} -m pip install ".[{extra}]"\n',
    )


def test_the_overview_loads_no_heavy_library():
    check = "import sys; from farwatch.tools.cli import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True)
    assert all(name in done.stdout for name in COMMANDS)
    assert not {"numba", "numpy", "cv2", "pydantic"} & set(done.stderr.split())


@pytest.mark.parametrize("arguments", [[], ["scna"], ["scan"], ["parity", "--frames", "0"]])
def test_bad_usage_gives_one_line_and_status_2(arguments, capsys):
    assert main(arguments) == 2
    assert len(capsys.readouterr().err.splitlines()) == 1


@pytest.mark.parametrize(
    "exhaust",
    [lambda: np.empty(1 << 50, np.uint8), lambda: cv2.resize(np.zeros((1, 1)), (1 << 24, 1 << 24))],
    ids=["numpy", "opencv"],
)
def test_running_out_of_memory_gives_one_line(monkeypatch, capsys, exhaust):
    monkeypatch.setattr("farwatch.tools.commands.scan.open_footage", lambda *_, **__: exhaust())
    assert main(["scan", "a.mp4"]) == 1
    assert capsys.readouterr().err == f"farwatch: {OUT_OF_MEMORY}\n"


def test_an_option_is_spelt_alike_in_every_command():
    spellings = collections.defaultdict(set)
    for command in COMMANDS.values():
        app = entry = importlib.import_module(f"farwatch.{command.module}").main
        if not isinstance(entry, typer.Typer):
            (app := typer.Typer()).command()(entry)
        group = typer.main.get_command(app)
        for each in getattr(group, "commands", {"": group}).values():
            for option in each.params:
                for name in option.opts:
                    spellings[name].add(tuple(sorted(option.opts)))
    assert spellings["-c"] == {("--config", "-c")}
    assert {name: found for name, found in spellings.items() if len(found) > 1} == {}
