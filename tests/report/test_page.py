import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from pictures import write_classes

from eigenlens import ImageClassifier, find_images
from eigenlens._core.cautions import Caution
from eigenlens._core.results import Skipped
from eigenlens.evaluation.named import NamedImages
from eigenlens.workflows.evaluate import Evaluation

MARKUP = "<script>alert(1)</script>&$^$猫\x1b"
# The page allows no script, so a frame around it does the measuring.
PROBE = """<iframe src="{name}" width="1200" height="900"></iframe><pre></pre><script>
onload = () => {{
  const page = frames[0].document;
  document.querySelector("pre").textContent = JSON.stringify({{
    sections: [...page.querySelectorAll("section")].map(section => section.id),
    widths: [...page.images].map(image => image.naturalWidth),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    scripts: page.scripts.length,
  }});
}};</script>"""


@pytest.fixture(scope="module", params=[5, 191])
def page(request, tmp_path_factory):
    folder, n_classes = tmp_path_factory.mktemp("page"), request.param
    paths, labels = find_images(write_classes(folder / "photos", 3))
    model = ImageClassifier(recipe="texture", image_size=24).fit(paths, labels)
    truth = np.repeat(np.arange(n_classes), 4)
    predicted = np.where(np.arange(len(truth)) % 4 == 0, (truth + 1) % n_classes, truth)
    result = Evaluation(
        names=[MARKUP, *(f"class {number}" for number in range(1, n_classes))],
        positions=np.arange(len(truth)) % len(paths),
        truth=truth,
        predicted=predicted,
        proba=np.eye(n_classes)[predicted] * np.linspace(1, 0.3, len(truth))[:, None],
        groups=np.resize([MARKUP, "other"], len(truth)),
        model=model,
        images=NamedImages(paths),
        in_training=[],
        n_unfamiliar=0,
        cautions=[Caution("shift", MARKUP)],
        skipped=[Skipped(f'"><{MARKUP}', MARKUP)],
    )
    with pytest.MonkeyPatch.context() as patch:  # the model has no evidence for made-up classes
        patch.setattr("eigenlens.report.classifier.evidence_by_position", lambda *_: {})
        result.write_report(folder / "report.html", title="<i>.model")
    return folder / "report.html"


def test_the_page_stands_alone_and_keeps_text_as_text(page):
    html = page.read_text(encoding="utf-8")
    assert {link[:5] for link in re.findall(r'(?:src|href)="([^"]*)', html)} == {"data:", "#skip"}
    assert "&lt;script&gt;alert(1)&lt;/script&gt;&amp;$^$猫\\x1b" in html
    assert not re.search("<script|<i>|\x1b", html)
    assert "<b>75.0%</b>accuracy" in html


def test_chromium_draws_every_part(page):
    names = ("chromium", "chromium-browser", "google-chrome")
    browser = next(filter(None, map(shutil.which, names)), None)
    if browser is None:
        pytest.skip("Chromium is not installed")
    probe = page.with_name("probe.html")
    probe.write_text(PROBE.format(name=page.name))
    flags = (
        "headless disable-gpu disable-quic no-first-run disable-background-networking "
        "disable-component-update disable-sync allow-file-access-from-files dump-dom"
    )
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # or it will not start
        flags += " no-sandbox"
    command = [browser, *(f"--{flag}" for flag in flags.split())]
    command += [f"--user-data-dir={page.parent / 'profile'}", probe.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=180, check=True).stdout
    seen = json.loads(re.search("<pre>(.*?)</pre>", dom)[1])
    assert (
        " ".join(seen["sections"])
        == "confusion classes groups mistakes roc calibration filters skipped"
    )
    assert len(seen["widths"]) >= 8
    assert min(seen["widths"]) > 0
    assert (seen["overflow"], seen["scripts"]) == (0, 0)
