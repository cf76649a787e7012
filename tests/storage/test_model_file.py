import inspect
import os
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
from model_kinds import MODELS, fitted, outputs
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

import eigenlens
from eigenlens import InputError, ModelFileError, load, save
from eigenlens._core.state import Saveable, expect
from eigenlens.images.preprocess import Preprocessor
from eigenlens.storage.model_file import read_contents, read_versions, write_contents
from eigenlens.storage.schema import SCHEMA, Entry, tag_of


class Box(Saveable, BaseEstimator):
    def __init__(self, *, setting=None, n_jobs=None):
        self.setting = setting
        self.n_jobs = n_jobs

    def fit(self, content):
        self.content_ = content
        return self

    def check_state(self):
        expect(self.content_ is not False, "content_ is unsound")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.model"


@pytest.fixture
def round_trip(path, monkeypatch):
    monkeypatch.setitem(SCHEMA, "box", Entry(f"{__name__}:Box", "content_"))
    SCHEMA["box"].kind = Box

    def round_trip(model):
        save(model, path)
        return load(path)

    return round_trip


@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_predicts_the_same_and_saves_the_same(path, kind):
    save(fitted(kind), path)
    first, model = path.read_bytes(), load(path)
    for found, expected in zip(outputs(model, kind), outputs(fitted(kind), kind), strict=True):
        if expected.dtype.kind == "f":  # arrays come back in C order, which may reorder sums
            np.testing.assert_allclose(found, expected, atol=1e-5, strict=True)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)
    save(model, path)
    assert path.read_bytes() == first


@pytest.mark.parametrize("tag", SCHEMA)
def test_the_schema_names_each_class_at_its_home_and_all_of_a_records_fields(tag):
    entry = SCHEMA[tag]
    assert tag_of(entry.kind.__new__(entry.kind, *getattr(entry.kind, "_fields", ()))) == tag
    if not entry.is_estimator:
        assert set(inspect.signature(entry.kind).parameters) - {"n_jobs", "device"} == {
            *entry.fields
        }


def test_a_setting_that_a_file_lacks_takes_its_default(path):
    save(eigenlens.LinearSVMClassifier(C=3.0, solver="gram").fit([[0], [1]], [0, 1]), path)
    header, arrays = read_contents(path)
    del header["model"]["settings"]["C"]
    write_contents(path, header, arrays)
    assert (load(path).C, load(path).solver) == (1000, "gram")


GRID = np.arange(24).reshape(2, 3, 4)


@pytest.mark.parametrize(
    "array",
    [
        GRID.T,
        GRID[:, ::-1, ::2] / 7,
        GRID.astype(np.float16),
        GRID > 5,
        GRID[:0],
        np.array(2.5),
        np.array([["007", "caf\u00e9"], ["", "\udcff"]]),
        np.array(["a", 1, 2.5, True], object),
    ],
)
def test_arrays(round_trip, array):
    found = round_trip(Box().fit(array)).content_
    np.testing.assert_array_equal(found, array, strict=True)
    assert found.flags.c_contiguous
    assert found.flags.writeable


def test_other_values(round_trip):
    values = [
        (1, [2, (3,)]),
        None,
        True,
        2**70,
        -np.inf,
        np.float32(0.1),
        {1: 2.0},
        Preprocessor(3),
    ]
    assert repr(round_trip(Box().fit(values)).content_) == repr(values)
    assert repr(round_trip(Box().fit([np.int64(3), np.str_("a")])).content_) == "[3, 'a']"
    np.testing.assert_array_equal(round_trip(Box().fit(GRID.astype(">i4"))).content_, GRID)
    first, second = round_trip(Box().fit([GRID, GRID])).content_
    assert first is second


def test_settings(round_trip):
    model = Box(setting=Box(setting=np.random.RandomState(0)), n_jobs=4).fit(1)
    model.n_features_in_, model.feature_names_in_ = 2, np.array(["a", "b"], object)
    found = round_trip(model)
    assert (found.n_jobs, found.setting.setting) == (None, None)
    assert not hasattr(found.setting, "content_")
    np.testing.assert_array_equal(found.feature_names_in_, model.feature_names_in_, strict=True)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Box(), "Box is not fitted"),
        (Box().fit(Box()), "Box is not fitted"),
        (SVC(), "SVC .* joblib"),
        ([1], "list .* joblib"),
        (Box(setting=SVC()).fit(1), r"SVC at model\.setting.* joblib"),
        (Box(setting=lambda: 0).fit(1), "function .* joblib"),
        (type("Mine", (Box,), {})().fit(1), "Mine .* joblib"),
        (Box().fit(np.zeros(2, "datetime64[D]")), "datetime64"),
        (Box().fit(False), "content_ is unsound"),
    ],
)
def test_refusals_keep_the_earlier_file(round_trip, path, model, message):
    path.write_text("old")
    with pytest.raises(InputError, match=message):
        round_trip(model)
    assert path.read_text() == "old"


def test_foreign_files(path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(path.with_name("ran")),)

    with pytest.raises(ModelFileError, match="no such file"):
        load(path)
    for data in (
        b"",
        b"path,label\n",
        pickle.dumps(Payload()),
        safetensors.numpy.save({"a": GRID}),
    ):
        path.write_bytes(data)
        with pytest.raises(ModelFileError, match="not an eigenlens model"):
            load(path)
    assert not path.with_name("ran").exists()


def test_versions(path):
    save(Preprocessor(3), path)
    assert read_versions(path) == (2, eigenlens.__version__)
    write_contents(path, {"format_version": 3, "library_version": "9.0"}, {})
    assert read_versions(path) == (3, "9.0")
    with pytest.raises(ModelFileError, match=r"newer eigenlens 9\.0"):
        load(path)


def test_any_truncation_or_changed_byte_is_noticed(path):
    save(fitted("tree"), path)
    data, rng = path.read_bytes(), random.Random(0)
    for _ in range(300):
        at = rng.randrange(len(data))
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            path.write_bytes(damaged)
            with pytest.raises(ModelFileError):
                load(path)


ODD_VALUES = [None, True, 0, -1, 1, 3, 13, 10**12, 0.5, 1e300, "", "svm", [], [0, 0], {}]
ODD_VALUES += [{"type": "float", "value": "nan"}, {"type": "tuple", "items": [99, 1]}]
ODD_ARRAYS = [
    lambda a: a.ravel()[:-1],
    lambda a: np.atleast_1d(a)[:0],
    lambda a: np.atleast_1d(a)[:-1],
    lambda a: np.atleast_1d(a)[..., :-1],
    lambda a: np.repeat(np.atleast_1d(a), 2, axis=-1),
    lambda a: a[None],
    lambda a: a.T,
    lambda a: a.astype(np.uint8),
    lambda a: a.astype(np.float64),
    lambda a: np.full(a.shape, np.nan, np.float32),
    lambda a: np.full_like(a, 0),
    lambda a: np.full(a.shape, -1).astype(a.dtype),
    lambda a: np.full(a.shape, 2**31 - 1).astype(a.dtype),
]


def slots(node):
    for key, child in node.items() if isinstance(node, dict) else enumerate(node):
        yield node, key
        if isinstance(child, dict | list):
            yield from slots(child)


def tamper(header, arrays, rng):
    if arrays and rng.random() < 0.4:
        name = rng.choice(sorted(arrays))
        with np.errstate(all="ignore"):
            arrays[name] = np.array(rng.choice(ODD_ARRAYS)(arrays[name]), order="C")
        return name
    places = list(slots(header["model"]))
    (owner, key), (other, other_key) = rng.choices(places, k=2)
    if rng.random() < 0.15:
        del owner[key]
        return f"no {key}"
    swapped = pickle.loads(pickle.dumps(other[other_key]))
    owner[key] = swapped if rng.random() < 0.3 else rng.choice(ODD_VALUES)
    return f"{key} = {owner[key]}"


@pytest.mark.parametrize("kind", MODELS)
def test_tampering_behind_a_valid_checksum_is_refused_or_harmless(path, kind, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    save(fitted(kind), path)
    original, n_refused = pickle.dumps(read_contents(path)), 0
    for seed in range(160):
        header, arrays = pickle.loads(original)
        change = tamper(header, arrays, random.Random(seed))
        write_contents(path, header, arrays)
        try:
            for output in outputs(load(path), kind):
                assert output.dtype.kind != "f" or np.isfinite(output).all()
        except InputError:  # from load, or from a sound model that takes other input
            n_refused += 1
        except BaseException as error:
            error.add_note(f"seed {seed}: {change}")
            raise
    assert n_refused > 40


def test_loading_imports_only_what_the_file_needs(path):
    save(Preprocessor(3), path)
    code = "import sys, eigenlens; eigenlens.load(sys.argv[1]); print('sklearn' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, path], text=True).strip() == "False"
