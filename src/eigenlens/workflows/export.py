"""A model as one ONNX file, which is checked before it is written."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

import numpy as np

from eigenlens._core.errors import InputError
from eigenlens._core.results import Result, Table
from eigenlens.images.resize import resize
from eigenlens.storage.atomic import StrPath, atomic_write, check_writable
from eigenlens.workflows.kinds import is_kind, kind_of

_N_EACH = 4  # images of each of two shapes in the sample
_MAX_PIXELS = 2**22  # of each of them
_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False, repr=False)
class OnnxExport(Result):
    """What `export_onnx` wrote.

    Attributes
    ----------
    input_type : {"uint8", "float32"}
    input_shape : list of int or str
        Of the input "images". A name stands for any length.
    outputs : list of str
        Their names, in order.
    n_bytes : int
    difference : float
        Between the file's outputs and the model's, on the sample's median image. It is relative
        for values over 1.
    """

    input_type: str
    input_shape: list[int | str]
    outputs: list[str]
    n_bytes: int
    difference: float

    def tables(self) -> list[Table]:
        """:meta private:"""
        rows = [
            ("Input", f"images: {self.input_type} ({', '.join(map(str, self.input_shape))})"),
            ("Outputs", ", ".join(self.outputs)),
            ("Size", f"{self.n_bytes / 1e6:.1f} MB"),
            ("Checked", f"under ONNX Runtime, it differs from the model by {self.difference:.0e}"),
        ]
        return [Table(rows, "<<")]

    def facts(self) -> dict[str, Any]:
        """:meta private:"""
        return dict(vars(self))


def export_onnx(model: Any, path: StrPath) -> OnnxExport:
    """Write a model as one ONNX file of standard operators, from pixels of any size to answers.

    The input is "images", uint8 (n, H, W, C); float32 for a model of deeper data. A classifier's
    outputs are "probabilities" (n, n_classes), "novelty" (n,) and "predicted" (n,), and its
    metadata "classes" is a JSON list. A detector's are "score" (n,), "anomaly_map" (n, H, W) and
    "is_anomaly" (n,). It needs the ``export`` extra.

    Parameters
    ----------
    model : fitted ImageClassifier or AnomalyDetector
    path : path

    Returns
    -------
    export : OnnxExport

    Raises
    ------
    InputError
        If a part of the model cannot be exported, or if on a sample of synthetic images ONNX
        Runtime does not give the model's answers. Nothing is written then.
    """
    kind = kind_of(model, "export_onnx", "ImageClassifier", "AnomalyDetector")
    if not (find_spec("onnx") and find_spec("onnxruntime")):
        raise InputError("Exporting needs onnx and onnxruntime: install the export extra.")
    check_writable(path, kind="onnx")
    from onnxruntime import InferenceSession

    from eigenlens.storage.onnx.classifier import classifier_graph
    from eigenlens.storage.onnx.detector import detector_graph

    contents = classifier_graph(model) if kind == "ImageClassifier" else detector_graph(model)
    session = InferenceSession(contents, providers=["CPUExecutionProvider"])
    batches = _sample(model)
    # A median, since rounding may tip a vote between two classes, or a detector's shift.
    difference = float(np.max([np.median(_differences(model, session, own)) for own in batches]))
    if not difference <= _TOLERANCE:
        raise InputError(
            f"Under ONNX Runtime the export differs from the model by {difference:.2g} on a "
            f"sample, over the limit of {_TOLERANCE}, so {path} was not written."
        )
    with atomic_write(path) as file:
        file.write(contents)
    shape, outputs = session.get_inputs()[0].shape, [own.name for own in session.get_outputs()]
    return OnnxExport(batches[0].dtype.name, shape, outputs, len(contents), difference)


def _sample(model: Any) -> list[np.ndarray]:
    """Batches of noise with grains of several sizes: in the usual shape, and in an odd one."""
    from eigenlens.storage.onnx.images import pixel_type

    preprocessor, rng = model.preprocessor_, np.random.default_rng(0)
    usual = np.array(model.typical_shape_)
    usual = np.ceil(usual * min(1, np.sqrt(_MAX_PIXELS / usual.prod()))).astype(int)
    depth, batches = max(preprocessor.bands or [preprocessor.n_channels]), []
    for height, width in (usual.tolist(), (usual * [5, 3] // 4 + 1).tolist()):
        grains = (rng.random((8 << power, 8 << power, depth)) for power in range(_N_EACH))
        noise = np.array([resize(grain, (height, width)) for grain in grains]).clip(0, 1)
        dtype = pixel_type(preprocessor)
        low, high = (0, 255) if dtype == np.uint8 else (preprocessor.low, preprocessor.high)
        batches.append((low + noise * (high - low)).astype(dtype))
    return batches


def _differences(model: Any, session: Any, images: np.ndarray) -> np.ndarray:
    """Each image's largest, in the first two outputs."""
    if is_kind(model, "ImageClassifier"):
        novelty = [part.remoteness for part in model.assess(images, recognise=False)]
        expected = model.predict_proba(images), np.concatenate(novelty)
    else:
        expected = -model.score_samples(images), model.anomaly_map(images)
    largest = []
    for found, wanted in zip(session.run(None, {"images": images})[:2], expected, strict=True):
        errors, sizes = (
            abs(own).reshape(len(images), -1).max(1) for own in (found - wanted, wanted)
        )
        largest.append(errors / sizes.clip(min=1))
    return np.max(largest, axis=0)
