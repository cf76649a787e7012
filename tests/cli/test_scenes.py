"""train --labels, and map with its model."""

from pathlib import Path

import numpy as np
import tifffile
from landscapes import NAMES, landscape, patches, write_raster, write_shapes
from PIL import Image

SCENE, TRUTH = landscape((48, 72))


def test_from_polygons_to_a_map(cli, refusal):
    write_raster("scene.tif", SCENE)
    write_shapes("a.gpkg", patches(TRUTH), field="cover")
    train = "train", "scene.tif", "-o", "a.model"
    assert "no field 'class'" in refusal(*train, "--labels", "a.gpkg")
    assert "--field needs --labels" in refusal(*train, "--field", "cover")
    assert "--recipe does not go" in refusal(*train, "--labels", "a.gpkg", "--recipe", "color")
    trained = cli(*train, "--labels", "a.gpkg", "--field", "cover", "--json").json
    assert (trained["classes"], trained["validation"]["n_groups"]) == (NAMES, 6)
    assert "6 regions" in cli("inspect", "a.model").out
    assert "eigenlens map" in refusal("predict", "a.model", "scene.tif")
    assert "no filters" in refusal("inspect", "a.model", "--plot", "a.png")
    outputs = "-o", "map.tif", "--preview", "map.png", "--confidence", "sure.png"
    table = cli("map", "a.model", "scene.tif", *outputs, "--colors", "water=navy").out
    assert table.splitlines()[1].split() == ["field", "1", "1,152", "33.3%", "11.52"]
    assert np.array_equal(tifffile.imread("map.tif"), TRUTH)
    assert Path("map.png").read_bytes() != Path("sure.png").read_bytes()


def test_from_a_folder_of_masks_to_a_folder_of_maps(cli):
    for folder, pixels in {"images": SCENE[..., :3] // 8, "masks": TRUTH - 1}.items():
        Path(folder).mkdir()
        Image.fromarray(pixels.astype(np.uint8)).save(f"{folder}/a.png")
    train = "train", "images", "--labels", "masks", "-o", "a.model", "--window-size", "1", "--json"
    assert "The value 0, on 33.3%" in cli(*train).json["cautions"][0]["message"]
    assert cli(*train, "--unlabelled", "none").json["classes"] == ["0", "1", "2"]
    Path("images/b.png").write_text("no image")
    assert cli("map", "a.model", "images", "-o", "maps", "--json", status=3).json["n_scenes"] == 1
    assert np.array_equal(tifffile.imread("maps/a.tif"), TRUTH)
