"""What surrounds every command's work: notes, progress, threads, the cluster and the model."""

import logging
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from eigenlens._core.errors import InputError, ModelFileError
from eigenlens.cli.terminal import is_quiet
from eigenlens.workflows.kinds import is_kind

_WAIT_FOR_WORKER = 60  # seconds


@contextmanager
def running(
    *, quiet: bool, jobs: int = -1, scheduler: str | None = None, has_bars: bool = True
) -> Iterator[None]:
    """Within this block the shared options hold."""
    for decoder in ("imagecodecs", "tifffile"):  # we name each damaged file ourselves
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    with ExitStack() as stack:
        stack.callback(is_quiet.reset, is_quiet.set(quiet))
        if jobs != -1:
            stack.enter_context(_blas_limit(jobs))
        if scheduler is not None:
            stack.enter_context(_cluster(scheduler))
        if has_bars and not quiet and sys.stderr.isatty():
            from eigenlens.workflows.progress import show_progress

            stack.enter_context(show_progress())
        try:
            yield
        finally:
            sys.stdout.flush()  # Typer ends quietly on a closed pipe; the interpreter would not


def load_model(path: str, *, jobs: int = -1, device: str = "cpu", for_scenes: bool = False) -> Any:
    """The model in a file, of any kind that judges images, with this run's settings."""
    from eigenlens import load
    from eigenlens._core.devices import check_device

    model = load(path)
    if is_kind(model, "SceneClassifier"):
        if not for_scenes:
            raise ModelFileError(f"{path} was trained on scenes, so use it with eigenlens map.")
    elif not hasattr(model, "assess"):
        raise ModelFileError(f"{path} holds a {type(model).__name__}, not an image model.")
    run_time = {"n_jobs": jobs, "device": check_device(device)}
    for part in (model, getattr(model, "head_", model)):
        if hasattr(part, "set_params"):
            part.set_params(
                **{name: run_time[name] for name in run_time.keys() & part.get_params()}
            )
    return model


def load_classifier(path: str, *, jobs: int = -1, device: str = "cpu") -> Any:
    """The image classifier in a model file, with this run's settings."""
    model = load_model(path, jobs=jobs, device=device)
    if not is_kind(model, "ImageClassifier"):
        raise ModelFileError(
            f"{path} holds no image classifier: its kind is {type(model).__name__}."
        )
    return model


def _blas_limit(jobs: int) -> Any:
    import scipy.linalg  # noqa: F401  (only a loaded BLAS can be limited)
    from threadpoolctl import threadpool_limits

    from eigenlens._core.parallel import thread_count

    if jobs == 0:
        raise InputError("--jobs must be a number of threads, or -1 for every core, not 0.")
    # BLAS threads beyond the cores only spin.
    return threadpool_limits(min(thread_count(jobs), thread_count(-1)), user_api="blas")


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    from eigenlens import on_cluster

    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs the extra eigenlens[dask].") from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address!r}: {error}.") from None
    with client, on_cluster(client):
        try:
            client.wait_for_workers(1, timeout=_WAIT_FOR_WORKER)
        except TimeoutError:
            raise InputError(f"The Dask scheduler at {address!r} has no workers.") from None
        yield
