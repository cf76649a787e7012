"""predict --heatmaps with a classifier, and the evidence in a report."""

from pathlib import Path

import numpy as np
from pictures import mosaic, write_classes
from PIL import Image


def test_predict_colours_the_half_that_decided(cli, model_file):
    picture = mosaic([["dots", "stripes"]], seed=4)
    Image.fromarray(picture).save("both.png")
    Path("broken.png").write_text("no image")
    command = "predict", model_file, "both.png", "broken.png", "--heatmaps", "why"
    both, broken = cli(*command, status=3).rows
    assert (Path(both["heatmap"]), broken["heatmap"]) == (Path("why/both.png"), "")
    changes = np.abs(np.asarray(Image.open("why/both.png"), float) - picture)
    left, right = (half.mean() for half in np.split(changes, 2, axis=1))
    assert left > 5 * right if both["label"] == "dots" else right > 5 * left


def test_the_report_shows_the_evidence_for_its_mistakes(cli, model_file):
    write_classes(Path("swapped"), 2, seed=2, names=("noise", "dots", "stripes"))
    cli("evaluate", model_file, "swapped", "--report", "report.html")
    assert "evidence for the wrong class" in Path("report.html").read_text()
