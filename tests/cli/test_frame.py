"""What all commands share: help, errors, exit codes, progress and JSON."""

import errno
import io
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import steadyrank as sr
from steadyrank.cli.app import COMMANDS
from steadyrank.cli.output import progress_bar, show
from steadyrank.cli.spelling import as_flag
from steadyrank.core.errors import option, options_spelled
from steadyrank.core.progress import Step


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(cli, command):
    run = cli(command, "--help")
    assert run.code == 0 and f"steadyrank {command}" in run.out.split("Example")[1]


def test_help_does_not_import_the_numerical_stack():
    script = """
import sys
from steadyrank.cli.app import COMMANDS, main
for arguments in [[], *([command, "--help"] for command in COMMANDS)]:
    main(arguments)
sys.exit(" ".join({"numpy", "scipy", "numba", "polars", "matplotlib", "sklearn"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.parametrize(
    ("arguments", "content", "message"),
    [
        ("fitt", "", "No such command"),
        ("fit", "", "Missing argument"),
        ("fit t.csv --rank many", "", "--rank"),
        ("fit other.csv", "", "other.csv: No such file"),
        ("fit .", "", "directory"),
        ("fit t.csv", "a,b\n1,2\n3,x\x1b[2J\n5,6\n", "line 3, column 'b'"),
        (
            "fit t.csv",
            "a,b\n1,2\n3,off\n5,6\n",
            "--missing 'off' if it marks a gap, or --nondetect 'off' if it is under a limit, or --label 'b'",
        ),
        ("fit t.csv", "".join(f"{k % 9},{k // 9},{k % 5}\n" for k in range(54)), "pass --long if"),
        ("fit t.csv", "a,b\nx,y\nz,w\n", "no column of measurements"),
        ("fit t.csv --long --wide", "1,2\n", "not both"),
        ("fit t.csv --out t.csv", "1,2\n3,5\n", "is a file"),
        ("recommend t.csv", "1,2\n", "not a steadyrank model"),
        ("solve t.csv --kappa 1 --penalty 1 --holdout 0.5 --seed -1", "1,2\n3,5\n", "--seed"),
    ],
)
def test_bad_input_gives_one_line_and_code_2(cli, arguments, content, message):
    Path("t.csv").write_text(content)
    run = cli(*arguments.split())
    assert (run.code, run.out) == (2, "")
    assert run.err.startswith("error: ") and run.err[:-1].isprintable() and message in run.err


@pytest.mark.parametrize(
    ("error", "code", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (MemoryError(), 1, "error: out of memory\n"),
        (OSError(errno.ENOSPC, "No space left", "out/x"), 1, "error: out/x: No space left\n"),
    ],
)
def test_other_ends_have_their_own_codes(cli, monkeypatch, error, code, message):
    def fail(*_, **__):
        raise error

    Path("t.csv").write_text("1,2\n3,5\n")
    monkeypatch.setitem(vars(sr), "fit", fail)
    run = cli("fit", "t.csv")
    assert (run.code, run.err) == (code, message)


@pytest.mark.parametrize("kind", [ValueError, TypeError, KeyError])
def test_a_bug_is_not_called_bad_input(cli, monkeypatch, kind):
    def faulty_fit(*_, **__):
        raise kind("shapes differ \x1b[2J")

    Path("t.csv").write_text("1,2\n3,5\n")
    monkeypatch.setitem(vars(sr), "fit", faulty_fit)
    run = cli("fit", "t.csv")
    assert run.code == 1 and "in faulty_fit" in run.err and "a bug in steadyrank" in run.err
    assert "\x1b" not in run.err


@pytest.mark.parametrize(
    ("argument", "keyword", "flag"),
    [
        (("long", True), "long=True", "--long"),
        (("long", False), "long=False", "--wide"),
        (("header", False), "header=False", "--no-header"),
        (("columns",), "columns=", "--column"),
        (("labels", ["a", "b c"]), "labels=['a', 'b c']", "--label 'a' --label 'b c'"),
        (("missing", -200), "missing=-200", "--missing -200"),
        (("log",), "log=", "--linear"),
        (("log", True), "log=True", "--log"),
        (("max_iter",), "max_iter=", "--max-iter"),
    ],
)
def test_options_are_spelled_as_the_user_writes_them(argument, keyword, flag):
    with options_spelled(as_flag):
        assert option(*argument) == flag
    assert option(*argument) == keyword


def test_json_is_strict(capsys):
    show({"gap": np.float32("nan"), "shape": (np.int64(2), 3), "file": Path("a")}, as_json=True)
    assert json.loads(capsys.readouterr().out) == {"gap": None, "shape": [2, 3], "file": "a"}


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_is_drawn_on_a_terminal_only(monkeypatch, capsys, terminal):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    with progress_bar() as progress:
        progress(Step("fitting [a].csv", 0.5, "rank 3"))
    shown = stream.getvalue()
    assert all(text in shown for text in ("fitting [a].csv", "50%", "rank 3")) if terminal else not shown
    assert not capsys.readouterr().out
