"""What shows only in a process of its own, on a terminal, or on a cluster."""

import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import typer

import eigenlens
from eigenlens.cli.app import app
from eigenlens.heads.table import HEADS
from eigenlens.models.named_recipes import RECIPES

COMMANDS = typer.main.get_command(app).commands
LISTING_MODULES = """
import atexit, sys
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
from eigenlens.cli import main
main()
"""


def process(*words, **options):
    return subprocess.Popen([sys.executable, "-c", LISTING_MODULES, *map(str, words)], **options)


def modules_after(*words):
    with process(*words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
        modules = set(child.communicate()[1].split())
    assert child.returncode == 0
    return modules


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_and_the_manual_has_every_flag(cli, name):
    assert f"Example:\n  eigenlens {name} " in cli(name, "--help").out
    pages = (Path(__file__).parents[2] / "docs").glob("*.md")
    manual = "".join(page.read_text(encoding="utf-8") for page in pages)
    flags = {flag for param in COMMANDS[name].params for flag in param.opts if flag[0] == "-"}
    assert flags <= set(re.findall(r"-[\w-]+", manual))


def test_version_and_usage_errors(cli):
    assert cli("--version").out == f"eigenlens {eigenlens.__version__}\n"
    assert "--output" in cli("train", "photos", status=2).err


@pytest.mark.parametrize(
    ("line", "wanted"),
    [("pre", ["predict"]), ("train --recipe ", RECIPES), ("train --head ", HEADS)],
)
def test_the_shell_completes(cli, monkeypatch, line, wanted):
    monkeypatch.setenv("_EIGENLENS_COMPLETE", "complete_bash")
    monkeypatch.setenv("COMP_WORDS", f"eigenlens {line}")
    monkeypatch.setenv("COMP_CWORD", str(line.count(" ") + 1))
    assert cli().out.split() == list(wanted)


def test_help_loads_no_numerical_library():
    modules = modules_after("train", "--help")
    assert "typer" in modules
    assert not modules & {"numpy", "sklearn", "numba", "rich.markdown"}


def test_training_loads_only_what_it_needs(photos, tmp_path):
    modules = modules_after("train", photos, "-o", tmp_path / "m", "--recipe", "texture")
    assert "sklearn" in modules
    assert not modules & {"matplotlib", "jinja2", "sklearn.metrics", "torch"}
    assert not modules & {"rich", "eigenlens.models.anomaly", "eigenlens.models.scene_classifier"}


def test_a_closed_pipe_is_no_traceback(model_file, photos):
    reader, writer = os.pipe()
    os.close(reader)
    with process("predict", model_file, photos, stdout=writer, stderr=subprocess.PIPE) as child:
        os.close(writer)
        errors = child.communicate()[1]
    assert child.returncode == 1
    assert b"Error" not in errors


@pytest.mark.skipif(os.name != "posix", reason="closes a stream before the process starts")
def test_a_notebooks_back_end_and_a_closed_stdout_do_no_harm(model_file, tmp_path):
    settings = {"env": os.environ | {"MPLBACKEND": "absent"}, "preexec_fn": lambda: os.close(1)}
    with process("inspect", model_file, "--plot", tmp_path / "a.png", **settings) as child:
        assert child.wait() == 0
    assert (tmp_path / "a.png").exists()


@pytest.mark.parametrize(
    ("is_terminal", "flags", "no_color", "has_bar", "has_color"),
    [
        (True, [], "", True, True),
        (True, [], "1", True, False),
        (True, ["--quiet"], "", False, False),
        (False, [], "", False, False),
    ],
)
def test_bars_show_only_on_a_terminal(
    cli, model_file, photos, monkeypatch, is_terminal, flags, no_color, has_bar, has_color
):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: is_terminal)
    monkeypatch.setenv("TERM", "xterm-256color")
    monkeypatch.delenv("NO_COLOR", raising=False)
    if no_color:
        monkeypatch.setenv("NO_COLOR", no_color)
    shown = cli("evaluate", model_file, photos, *flags).err
    assert ("Classifying" in shown) == has_bar
    assert bool(re.search(r"\x1b\[3\d", shown)) == has_color


def test_a_scheduler_gets_the_work(cli, model_file, photos):
    distributed = pytest.importorskip("distributed")
    local = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **local) as cluster:
        spread = cli("predict", model_file, photos, "--scheduler", cluster.scheduler_address)
        assert cluster.workers[0].state.executed_count > 0
    alone = cli("predict", model_file, photos, "--jobs", "1")
    assert [row["label"] for row in spread.rows] == [row["label"] for row in alone.rows]


def test_a_missing_scheduler_or_extra_is_named(refusal, model_file, photos, monkeypatch):
    dask = pytest.importorskip("dask")
    with socket.socket() as deaf, dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        command = "predict", model_file, photos, "--scheduler", address
        assert f"Cannot reach a Dask scheduler at {address!r}" in refusal(*command)
        monkeypatch.setitem(sys.modules, "distributed", None)
        assert "eigenlens[dask]" in refusal(*command)


def test_each_path_on_stdin_is_answered_before_the_next_comes(model_file, photos):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with process("predict", model_file, "-", **pipes, text=True) as child:
        watchdog = threading.Timer(120, child.kill)  # a row that is held back would hang the test
        watchdog.start()
        lines = [child.stdout.readline()]
        for name in ("dots/dots_0.png", "absent.png", "noise/noise_0.png"):
            print(photos / "test" / name, file=child.stdin, flush=True)
            lines.append(child.stdout.readline())
        watchdog.cancel()
        assert child.communicate()[0] == ""
    assert [line.split(",")[1] for line in lines] == ["label", "dots", "", "noise"]
    assert child.returncode == 3
