"""Exported models under ONNX Runtime: agreement with eigenlens, and speed beside ResNet-18.

    python -m benchmarks.export agreement | speed | page

``agreement`` trains and exports the models that ``speed`` times; ``page`` writes
docs/results/deployment.md.
"""

import argparse
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from onnxruntime import InferenceSession, SessionOptions
from PIL import Image

import eigenlens
from benchmarks.harness import DOCS, Store, best_times, data_path, markdown_table, update_page
from benchmarks.rivals.folders import image_files, labelled_files

CLASSES = "ucmerced eurosat usptex neu yaleb flowers xsdd chest_xray gtsrb"
DEFECTS = "mvtec_bottle wood kolektor_sdd magnetic_tile"
MODELS = {  # a data set's folder, and an unfitted model
    **{name: (f"folders/{name}", eigenlens.ImageClassifier()) for name in CLASSES.split()},
    "ucmerced, QPCANet-2": (
        "folders/ucmerced",
        eigenlens.ImageClassifier(features=eigenlens.QPCANet(), validate=False),
    ),
    **{name: (f"defects/{name}", eigenlens.AnomalyDetector()) for name in DEFECTS.split()},
}
N_TIMED = 4  # frames, spread over the test set


def agreement(name: str, folder: Path) -> dict[str, Any]:
    """Train and export a model, and compare the answers on its test images."""
    data, model = MODELS[name]
    model.fit(*labelled_files(data_path(data, "train")))
    eigenlens.save(model, folder / f"{name}.model")
    n_bytes = eigenlens.export_onnx(model, folder / f"{name}.onnx").n_bytes
    session, paths = _session(folder / f"{name}.onnx"), image_files(data_path(data, "test"))
    found = np.concatenate([session.run(None, {"images": _frame(p, model)})[2] for p in paths])
    answers = np.where(found, -1, 1) if found.dtype == bool else model.classes_[found]
    n_same = int(np.sum(answers == model.predict(paths)))
    return {"n_images": len(paths), "n_same": n_same, "n_bytes": n_bytes}


def speed(name: str, folder: Path, resnet: InferenceSession) -> dict[str, float]:
    """Seconds a frame."""
    model, session = eigenlens.load(folder / f"{name}.model"), _session(folder / f"{name}.onnx")
    paths = image_files(data_path(MODELS[name][0], "test"))
    frames = [_frame(path, model) for path in paths[:: len(paths) // N_TIMED][:N_TIMED]]
    feed = {resnet.get_inputs()[0].name: np.ones((1, 3, 224, 224), np.float32)}
    calls = {
        "eigenlens": lambda: [model.predict(frame) for frame in frames],
        "export": lambda: [session.run(None, {"images": frame}) for frame in frames],
        "resnet": lambda: [resnet.run(None, feed) for _ in frames],
    }
    return {who: seconds / N_TIMED for who, seconds in best_times(calls, repeats=5).items()}


def write_page(store: Store) -> None:
    header = ["Set", "Same answer", "File, MB", "eigenlens, ms", "Export, ms", "Over ResNet-18"]
    rows, resnet = [], min(store.get(("speed", name))["resnet"] for name in MODELS)
    for name in MODELS:
        same, times = store.get(("agreement", name)), store.get(("speed", name))
        rows.append(
            [
                f"{name}, detector" if name in DEFECTS.split() else name,
                f"{same['n_same']:,} of {same['n_images']:,}",
                f"{same['n_bytes'] / 1e6:.1f}",
                *(f"{1000 * times[who]:.1f}" for who in ("eigenlens", "export")),
                f"{resnet / times['export']:.1f}x",
            ]
        )
    text = (
        f"{markdown_table(header, rows)}\n\nResNet-18's fastest round took {1000 * resnet:.1f} ms."
    )
    update_page(DOCS / "results" / "deployment.md", {"table": text})


def _frame(path: Path, model: Any) -> np.ndarray:
    with Image.open(path) as image:
        mode = "L" if model.preprocessor_.n_channels == 1 else "RGB"
        return np.atleast_3d(image.convert(mode))[None]


def _session(path: Path) -> InferenceSession:
    options = SessionOptions()
    # Otherwise an idle session's threads would go on spinning, and slow the one being timed.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return InferenceSession(path, options)


def _resnet(folder: Path) -> InferenceSession:
    if not (folder / "resnet.onnx").exists():
        from benchmarks.rivals.resnet import export

        sample = np.ones((1, 3, 224, 224), np.float32)
        export(folder / "resnet.onnx", folder / "resnet-int8.onnx", [sample])
    return _session(folder / "resnet.onnx")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("step", choices=["agreement", "speed", "page"])
    step, store = parser.parse_args().step, Store("export")
    if step == "page":
        write_page(store)
        return
    measure = agreement if step == "agreement" else partial(speed, resnet=_resnet(store.folder))
    for name in MODELS:
        store.put((step, name), result := measure(name, store.folder))
        print(name, result, flush=True)


if __name__ == "__main__":
    main()
