import threading
from contextlib import contextmanager
from itertools import count, islice

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from eigenlens import InputError
from eigenlens._core.parallel import even_size, map_chunks, serial_blas, spans, thread_count
from eigenlens._core.progress import listening


@pytest.mark.parametrize("n_jobs", [None, 1, 2, 5])
@pytest.mark.parametrize("total", [0, 1, 3, 100])
def test_every_chunk_is_mapped_once_in_order(n_jobs, total):
    results = map_chunks(list, spans(total, 3), n_jobs=n_jobs)
    assert [item for chunk in results for item in chunk] == list(range(total))


def test_order_holds_when_a_later_chunk_finishes_first():
    second_is_done = threading.Event()

    def work(chunk):
        return second_is_done.set() if chunk[0] else second_is_done.wait(30)

    assert list(map_chunks(work, [[0], [1]], n_jobs=2)) == [True, None]


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_an_endless_input_is_read_only_a_little_ahead(n_jobs):
    numbers, before = count(), set(threading.enumerate())
    results = map_chunks(sum, ([number] for number in numbers), n_jobs=n_jobs)
    assert list(islice(results, 20)) == list(range(20))
    results.close()
    assert next(numbers) <= 20 + 2 * n_jobs
    assert set(threading.enumerate()) <= before


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_the_first_error_arrives_in_its_place_and_stops_the_work(n_jobs):
    started, results = [], []

    def work(chunk):
        started.append(chunk)
        if chunk[0] >= 3:
            raise KeyError(chunk[0])
        return chunk[0]

    with pytest.raises(KeyError, match="3"):
        results.extend(map_chunks(work, spans(1000, 1), n_jobs=n_jobs))
    assert results == [0, 1, 2]
    assert len(started) <= 4 + 2 * n_jobs


def test_a_map_within_a_map_stays_on_its_thread():
    def outer(chunk):
        inner = map_chunks(lambda _: threading.get_ident(), spans(6, 1), n_jobs=4)
        return set(inner) == {threading.get_ident()} != {threading.main_thread().ident}

    assert list(map_chunks(outer, spans(4, 1), n_jobs=2)) == [True] * 4


@pytest.mark.parametrize("n_jobs", [1, 2])
def test_progress_counts_the_items(n_jobs):
    events = []

    @contextmanager
    def listener(task, total):
        events.append((task, total))
        yield events.append
        events.append("end")

    with listening(listener):
        list(map_chunks(sum, spans(10, 4), n_jobs=n_jobs, task="Adding", total=10))
        list(map_chunks(sum, spans(10, 4), n_jobs=n_jobs))
    list(map_chunks(sum, spans(10, 4), n_jobs=n_jobs, task="Unheard"))
    assert events == [("Adding", 10), 4, 4, 2, "end"]


def test_blas_gets_its_threads_back_from_the_last_user():
    def blas_threads():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    with serial_blas():  # loads every BLAS
        pass
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with serial_blas():
            list(map_chunks(sum, spans(4, 1), n_jobs=2))
            assert blas_threads() <= {1}
        assert blas_threads() == before


def test_n_jobs_is_read_as_in_scikit_learn():
    assert [thread_count(n_jobs) for n_jobs in (None, 1, 7, -1000)] == [1, 1, 7, 1]
    assert thread_count(-2) == max(1, thread_count(-1) - 1)


@pytest.mark.parametrize("n_jobs", [0, 1.5, "2", True])
def test_other_n_jobs_are_quoted(n_jobs):
    with pytest.raises(InputError, match=f"n_jobs.*{n_jobs}"):
        thread_count(n_jobs)


@pytest.mark.parametrize(("total", "n_chunks"), [(1, 1), (100, 2), (630, 6), (2099, 18)])
def test_even_chunks_leave_no_thread_idle(total, n_chunks):
    size = even_size(total, 128, n_jobs=2)
    assert size <= 128
    assert len(spans(total, size)) == n_chunks
