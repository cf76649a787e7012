"""A real Dask cluster of separate processes on loopback must give the single-machine results."""

import os
import signal
from contextlib import contextmanager

import numpy as np
import pytest
from PIL import Image

from eigenlens import ImageClassifier, QPCANet, TransformForestClassifier, on_cluster
from eigenlens._core.progress import listening
from eigenlens.cli.app import run

distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": None, "silence_logs": 100}
    cluster = distributed.LocalCluster(n_workers=2, processes=True, host="127.0.0.1", **options)
    with cluster, distributed.Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("images"), np.random.default_rng(0)
    labels = ["a", "b", "c"] * 16
    paths = [root / label / f"{number}.png" for number, label in enumerate(labels)]
    for number, path in enumerate(paths):
        path.parent.mkdir(exist_ok=True)
        coarse = rng.integers(0, 256, (4 + 3 * (number % 3),) * 2 + (3,), dtype=np.uint8)
        Image.fromarray(coarse).resize((24, 24)).save(path)
    return root, paths, labels


def tasks_run(client):
    """How many chunks the scheduler has seen through."""
    return client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)


@pytest.mark.parametrize("settings", [{}, {"features": QPCANet(n_filters=(3, 4))}])
def test_predictions_equal_those_of_one_machine(client, files, settings):
    _, paths, labels = files
    expected = ImageClassifier(**settings).fit(paths[:36], labels[:36]).predict_proba(paths)
    before = tasks_run(client)
    with on_cluster(client):
        proba = ImageClassifier(**settings).fit(paths[:36], labels[:36]).predict_proba(paths)
    assert tasks_run(client) > before + 10
    np.testing.assert_allclose(proba, expected, atol=1e-5)


def test_a_forests_trees_grow_on_the_workers(client):
    rng = np.random.default_rng(0)
    y = np.arange(90) % 3
    X = rng.normal(size=(90, 8)) + 2 * np.eye(8)[y]
    forest = TransformForestClassifier(n_estimators=4, random_state=0)
    expected, before = forest.fit(X, y).predict_proba(X), tasks_run(client)
    with on_cluster(client):
        forest.fit(X, y)
    assert tasks_run(client) > before
    np.testing.assert_allclose(forest.predict_proba(X), expected, atol=1e-6)


def test_the_commands_take_a_scheduler(client, files, tmp_path):
    root, before = files[0], tasks_run(client)
    for name, flags in {"here": [], "there": ["--scheduler", client.scheduler.address]}.items():
        model, output = str(tmp_path / f"{name}.model"), str(tmp_path / f"{name}.csv")
        assert not run(["train", str(root), "-o", model, "--recipe", "texture", *flags])
        assert not run(["predict", model, str(root), "-o", output, *flags])
    assert tasks_run(client) > before
    assert (tmp_path / "here.csv").read_text() == (tmp_path / "there.csv").read_text()


def test_a_worker_killed_midway_changes_nothing(client, files):
    _, paths, labels = files
    model = ImageClassifier(recipe="texture")
    expected = model.fit(paths, labels).predict_proba(paths)
    victims = [*client.run(os.getpid).values()][:1]

    @contextmanager
    def kill_after_the_first_chunk(task, total):
        def advance(amount):
            if task == "Computing features" and victims:
                os.kill(victims.pop(), getattr(signal, "SIGKILL", signal.SIGTERM))

        yield advance

    with on_cluster(client), listening(kill_after_the_first_chunk):
        proba = model.fit(paths, labels).predict_proba(paths)
    assert not victims
    np.testing.assert_allclose(proba, expected, atol=1e-5)
