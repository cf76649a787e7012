"""eigenlens map"""

from typing import Annotated

from eigenlens._core.text import count, percent
from eigenlens.cli import options
from eigenlens.cli.options import option, read_size
from eigenlens.cli.terminal import note, say_json, say_table

EXAMPLE = "eigenlens map land.model scene.tif -o map.png --csv tiles.csv"


def map_scene(
    model_file: options.Model,
    image: Annotated[str, options.argument("IMAGE", "A large scene or slide.")],
    output: Annotated[
        str, option("FILE", "The map to draw: .png, .jpg, .svg or .pdf.", "--output", "-o")
    ],
    csv: Annotated[str | None, option("FILE", "Also write each tile's place and label.")] = None,
    tile_size: Annotated[
        str | None, option("SIZE", "In the scene's pixels. By default, the training images' size.")
    ] = None,
    overlap: Annotated[
        float, option("SHARE", "Of neighbouring tiles, from 0 (the default) to below 1.")
    ] = 0.0,
    as_json: options.Json = False,
    quiet: options.Quiet = False,
    jobs: options.Jobs = -1,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Classify a large image tile by tile, and draw a map."""
    from eigenlens.cli.outputs import check_outputs, csv_output
    from eigenlens.cli.running import load_classifier, running
    from eigenlens.models.scene import TILE_COLUMNS, classify_scene
    from eigenlens.report.rendering import figure_format, map_figure, save_figure

    with running(quiet=quiet, jobs=jobs, scheduler=scheduler):
        check_outputs([csv], [model_file, image], figure=output)
        figure_format(output)
        size = None if tile_size is None else read_size("--tile-size", tile_size)
        model = load_classifier(model_file, jobs=jobs, device=device)
        scene = classify_scene(model, image, tile_size=size, overlap=overlap)
        save_figure(map_figure(scene), output)
        tiles = count(scene.labels.size, "tile") + " of {}x{} px".format(*scene.tile)
        note(f"Drew {tiles} in {output}")
        if csv is not None:
            with csv_output(csv, TILE_COLUMNS) as write:
                write(scene.rows())
            note(f"Wrote {csv}")
        if n_unfamiliar := int(scene.unfamiliar.sum()):
            note(f"Marked {count(n_unfamiliar, 'tile')} as unlike the training images.")
        counts = {scene.names[label]: n for label, n in scene.counts().items()}
        if as_json:
            say_json(
                {
                    "n_tiles": scene.labels.size,
                    "grid": scene.labels.shape,
                    "tile_size": scene.tile,
                    "n_unfamiliar": n_unfamiliar,
                    "counts": counts,
                }
            )
        else:
            rows = [(name, n, percent(n / scene.labels.size)) for name, n in counts.items()]
            say_table([("Class", "Tiles", "Share"), *rows], "<>>")
