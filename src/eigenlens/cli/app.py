"""The commands, gathered: how they show their help, and how their errors end."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand

from eigenlens import __version__
from eigenlens._core.errors import InputError
from eigenlens.cli import cluster, demo, evaluate, export, features, inspect, predict, scene, train
from eigenlens.cli.terminal import FAILED, warn

_SETTINGS: dict[str, Any] = {"help_option_names": ["-h", "--help"], "max_content_width": 100}


class Command(TyperCommand):
    """Help in plain sections: Rich's panels would double the time that ``--help`` takes."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        needed = [self._term(param, param.opts[-1:]) for param in self.params if param.required]
        return [*needed, "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {}
        params: list[Any] = self.get_params(ctx)
        for param in params:
            usual = "Arguments" if isinstance(param, TyperArgument) else "Options"
            rows = sections.setdefault(getattr(param, "rich_help_panel", None) or usual, [])
            rows.append((self._term(param, sorted(param.opts, key=len)), param.help))
        for title, rows in sections.items():
            with formatter.section(title):
                formatter.write_dl(rows)

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        formatter.write(f"\nExample:\n  {self.epilog}\n")  # unwrapped, so that it can be pasted

    @staticmethod
    def _term(param: Any, names: list[str]) -> str:
        flags = "" if isinstance(param, TyperArgument) else ", ".join(names)
        return f"{flags} {param.metavar or ''}".strip()


app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    epilog="Example: eigenlens train photos/ -o photos.model",
)
for name, function, example in (
    ("demo", demo.demo, demo.EXAMPLE),
    ("train", train.train, train.EXAMPLE),
    ("predict", predict.predict, predict.EXAMPLE),
    ("evaluate", evaluate.evaluate, evaluate.EXAMPLE),
    ("inspect", inspect.inspect, inspect.EXAMPLE),
    ("map", scene.map_scene, scene.EXAMPLE),
    ("features", features.features, features.EXAMPLE),
    ("export", export.export, export.EXAMPLE),
    ("cluster", cluster.cluster, cluster.EXAMPLE),
):
    app.command(name, cls=Command, epilog=example)(function)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"eigenlens {__version__}")
        raise typer.Exit


@app.callback()
def eigenlens(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Train an image classifier from a folder in seconds, on a CPU, with no pretrained weights."""


def run(words: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    command: Any = typer.main.get_command(app)
    program = "eigenlens"
    if words and words[0] in command.commands:
        # Parsing the group's own options first would double the time of a command's --help.
        command, program, words = command.commands[words[0]], f"eigenlens {words[0]}", words[1:]
    try:
        command.main(list(words), prog_name=program, **_SETTINGS)
    except SystemExit as ending:
        return int(ending.code or 0)
    except InputError as error:
        warn(f"Error: {error}")
    except OSError as error:  # such as a full disk
        place = f": {error.filename}" if error.filename else ""
        warn(f"Error: {error.strerror or error}{place}.")
    except MemoryError:
        warn("Error: There is not enough memory: use fewer or smaller images, or fewer --jobs.")
    return FAILED
