"""The one ordered, bounded map that runs chunks of work on threads or on a Dask cluster."""

import pickle
import threading
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import ContextDecorator, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, partial
from itertools import chain, islice
from typing import Any, TypeVar

from joblib import cpu_count
from threadpoolctl import ThreadpoolController

from eigenlens._core.checks import check_integer
from eigenlens._core.errors import InputError
from eigenlens._core.progress import reporting

Chunk = TypeVar("Chunk", bound=Sized)
Result = TypeVar("Result")

_CHUNKS_A_ROUND = 8  # for each thread
_client: ContextVar[Any] = ContextVar("client", default=None)
_in_worker: ContextVar[bool] = ContextVar("in_worker", default=False)

# Once glibc has freed so large a block, it keeps smaller ones instead of faulting them in anew.
bytes(31 << 20)


@contextmanager
def on_cluster(client: Any) -> Iterator[None]:
    """Spread decoding, covariance sums, features and a forest's trees over Dask workers.

    Parameters
    ----------
    client : distributed.Client
        Runs the work of every eigenlens call made within the ``with`` block. Its workers must
        have eigenlens installed, and see image files under the same paths.
    """
    token = _client.set(client)
    try:
        yield
    finally:
        _client.reset(token)


def thread_count(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does: None is 1, -1 is every core, -2 all but one."""
    if n_jobs is None:
        return 1
    if check_integer("n_jobs", n_jobs, low=-(2**16)) == 0:
        raise InputError("n_jobs must be a number of threads, or -1 for every core, not 0.")
    return n_jobs if n_jobs > 0 else max(1, _core_count() + 1 + n_jobs)


def spans(total: int, size: int) -> list[range]:
    """Cut ``range(total)`` into consecutive ranges of at most ``size``."""
    return [range(start, min(start + size, total)) for start in range(0, total, size)]


def even_size(total: int, largest: int, n_jobs: int | None) -> int:
    """A chunk size up to ``largest`` at which every thread has as many chunks."""
    n_threads = thread_count(n_jobs)
    n_each = max(1, -(-total // (n_threads * max(1, largest))))
    return max(1, -(-total // (n_threads * n_each)))


def map_chunks(
    function: Callable[[Chunk], Result],
    chunks: Iterable[Chunk],
    *,
    n_jobs: int | None,
    task: str | None = None,
    total: int | None = None,
    remote: bool = False,
) -> Iterator[Result]:
    """Yield ``function(chunk)`` for each chunk, in order, with only a few in flight.

    Each finished chunk advances ``task`` by ``len(chunk)``, out of ``total``. ``remote`` says that
    the function and the chunks can be pickled and write to no shared memory, so they may go to
    the cluster of `on_cluster`. A map within a map runs serially.
    """
    client = _client.get() if remote else None
    n_threads = 1 if _in_worker.get() else thread_count(n_jobs)
    waiting = iter(chunks)
    first = list(islice(waiting, 2))
    with ExitStack() as stack:
        advance = stack.enter_context(reporting(task, total))
        if client is not None:
            n_threads = max(1, sum(client.nthreads().values()))
            submit, function = partial(client.submit, pure=False), _send_once(client, function)
        elif n_threads > 1 and len(first) > 1:
            stack.enter_context(serial_blas())
            # Some libraries keep the limit for each thread.
            pool = ThreadPoolExecutor(n_threads, initializer=partial(_blas().limit, limits=1))
            stack.callback(pool.shutdown, cancel_futures=True)
            submit = partial(pool.submit)
        else:
            for chunk in chain(first, waiting):
                yield function(chunk)
                advance(len(chunk))
            return
        started = (
            (submit(_run_in_worker, function, chunk), len(chunk)) for chunk in chain(first, waiting)
        )
        window = deque(islice(started, 2 * n_threads))
        while window:
            future, size = window.popleft()
            result = future.result()
            window.extend(islice(started, 1))
            advance(size)
            yield result


def map_in_rounds(
    function: Callable[[Chunk], Result],
    chunks: Iterable[Chunk],
    *,
    n_jobs: int | None,
    task: str | None = None,
    total: int | None = None,
) -> Iterator[Result]:
    """A remote `map_chunks` for results that go to a user's loop.

    No work is in flight while a result is yielded, so the loop has all of BLAS's threads.
    """
    waiting, client = iter(chunks), _client.get()
    n_threads = thread_count(n_jobs) if client is None else max(1, sum(client.nthreads().values()))
    work = function if client is None else _send_once(client, function)
    with reporting(task, total) as advance:
        while batch := list(islice(waiting, 1 if n_threads == 1 else _CHUNKS_A_ROUND * n_threads)):
            results = list(map_chunks(work, batch, n_jobs=n_jobs, remote=True))
            advance(sum(map(len, batch)))
            yield from results


def _send_once(client: Any, function: Any) -> Any:
    """A future of ``function``, which may hold a whole model, for all the chunks to depend on.

    Unlike scattered data, the scheduler can make it again if the workers that have it are lost.
    """
    if not callable(function):  # it has been sent
        return function
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        return client.submit(pickle.loads, pickle.dumps(function), pure=False)


def _run_in_worker(function: Callable[[Chunk], Result], chunk: Chunk) -> Result:
    token = _in_worker.set(True)
    try:
        return function(chunk)
    finally:
        _in_worker.reset(token)


class _SerialBlas(ContextDecorator):
    """BLAS's thread count is global, so overlapping users share one limit, lifted by the last."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.n_users = 0
        self.limit: Any = None

    def __enter__(self) -> None:
        with self.lock:
            if self.n_users == 0:
                self.limit = _blas().limit(limits=1)
            self.n_users += 1

    def __exit__(self, *exception: object) -> None:
        with self.lock:
            self.n_users -= 1
            if self.n_users == 0:
                self.limit.restore_original_limits()


_serial_blas = _SerialBlas()


def serial_blas() -> _SerialBlas:
    """A context, or decorator, in which BLAS has one thread and does not compete with ours."""
    return _serial_blas


@cache
def _blas() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS is found only once it is loaded)

    return ThreadpoolController().select(user_api="blas")


@cache
def _core_count() -> int:
    return cpu_count()  # heeds affinity and a container's quota
