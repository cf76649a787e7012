"""eigenlens map, and train --labels"""

from collections.abc import Mapping
from typing import Annotated, Any

import typer

from eigenlens._core.errors import InputError
from eigenlens._core.text import count
from eigenlens.cli import options
from eigenlens.cli.options import flag_name, given_flags, option, read_numbers, read_size
from eigenlens.cli.terminal import INCOMPLETE, note, tell

EXAMPLE = "eigenlens map land.model scene.tif -o map.tif --preview map.png"

_PANEL = "Labelled scenes"
Labels = Annotated[
    str | None,
    option("LABELS", "DATA is scenes: their polygons, points, or masks.", "--labels", panel=_PANEL),
]
Field = Annotated[str | None, option("NAME", "The shapes' class field.", panel=_PANEL)]
Layer = Annotated[str | None, option("NAME", "The layer that holds them.", panel=_PANEL)]
Unlabelled = Annotated[
    str | None, option("LIST", "Labels that are no class (0), or 'none'.", panel=_PANEL)
]
ClassNames = Annotated[
    str | None, option("FILE", "A line for each value of the masks, from 0.", panel=_PANEL)
]
WindowSize = Annotated[
    int | None, option("N", "What each pixel sees, up to 200 px (by validation).", panel=_PANEL)
]
_NO_DATA = "Of missing pixels, in place of the declared one."
NoData = Annotated[float | None, option("VALUE", _NO_DATA, "--no-data", panel=_PANEL)]

_SCENE_FLAGS = {"labels", "field", "layer", "unlabelled", "class_names", "window_size", "no_data"}
_SHARED_FLAGS = {"data", "output", "bands", "seed", "as_json", "quiet", "jobs", "device"}


def map_scene(
    model_file: options.Model,
    scene: Annotated[str, options.argument("SCENE", "A scene or a slide, or a folder of them.")],
    output: Annotated[
        str, option("FILE", "A GeoTIFF (.tif), or .png, .jpg, .svg or .pdf.", "--output", "-o")
    ],
    confidence: Annotated[
        str | None, option("FILE", "Also write the confidence, as a GeoTIFF or a figure.")
    ] = None,
    preview: Annotated[str | None, option("FILE", "Also draw the map as a figure.")] = None,
    csv: Annotated[str | None, option("FILE", "Also write each tile's place and label.")] = None,
    stride: Annotated[
        str | None, option("N", "The map's cell, in pixels. By default 1, or the tile's size.")
    ] = None,
    tile_size: Annotated[
        str | None, option("SIZE", "In the scene's pixels. By default, the training images' size.")
    ] = None,
    overlap: Annotated[
        float, option("SHARE", "Of neighbouring tiles, from 0 (the default) to below 1.")
    ] = 0.0,
    no_data: Annotated[float | None, option("VALUE", _NO_DATA, "--no-data")] = None,
    colors: Annotated[str | None, option("LIST", "Such as water=navy,forest=#1b7a34.")] = None,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Classify a scene of any size, and write its map."""
    import eigenlens
    from eigenlens.cli.running import load_model, running

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        result = eigenlens.map_scene(
            load_model(model_file, jobs=jobs, device=device, for_scenes=True),
            scene,
            output,
            stride=None if stride is None else read_size("--stride", stride),
            tile_size=None if tile_size is None else read_size("--tile-size", tile_size),
            overlap=overlap,
            no_data=no_data,
            colors=None if colors is None else _read_colors(colors),
            confidence=confidence,
            preview=preview,
            csv=csv,
        )
        note(f"Wrote {', '.join(filter(None, (output, confidence, preview, csv)))}")
        if n_unfamiliar := getattr(result, "n_unfamiliar", 0):
            unit = "pixel" if result.axes[0].tile == 1 else "tile"
            note(f"Marked {count(n_unfamiliar, unit)} as unlike the training data.")
        tell(result, as_json)
    if result.skipped:
        raise typer.Exit(INCOMPLETE)


def is_for_scenes(flags: Mapping[str, Any]) -> bool:
    """Whether `train` was given labelled scenes. Flags that are for the other kind are refused."""
    given = given_flags(flags).keys()
    has_labels = "labels" in given
    if stray := sorted(
        given - _SCENE_FLAGS - _SHARED_FLAGS if has_labels else given & _SCENE_FLAGS
    ):
        raise InputError(
            f"{flag_name(stray[0])} {'does not go with' if has_labels else 'needs'} --labels."
        )
    return has_labels


def train_on_scenes(flags: Mapping[str, Any]) -> None:
    from eigenlens import SceneClassifier, describe, save
    from eigenlens.storage.outputs import check_outputs

    data, output, unlabelled = list(flags["data"]), flags["output"], flags["unlabelled"]
    check_outputs({"model": output}, [*data, flags["labels"], flags["class_names"]])
    if unlabelled is not None:
        unlabelled = [] if unlabelled == "none" else unlabelled.split(",")
    model = SceneClassifier(
        window_size=flags["window_size"],
        bands=None if flags["bands"] is None else read_numbers("--bands", flags["bands"]),
        random_state=flags["seed"] or 0,
        n_jobs=flags["jobs"],
    )
    reading = {name: flags[name] for name in ("field", "layer", "class_names", "no_data")}
    save(model.fit(data, flags["labels"], unlabelled=unlabelled, **reading), output)
    note(f"Wrote {output}")
    tell(describe(model), flags["as_json"])


def _read_colors(text: str) -> dict[str, str]:
    pairs = [pair.rpartition("=") for pair in text.split(",")]
    if not all(name for name, _, _ in pairs):
        raise InputError(f"--colors takes pairs such as water=navy,forest=#1b7a34, not {text!r}.")
    return {name.strip(): color.strip() for name, _, color in pairs}
