import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from searchfit_core.cache import ArrayCache
from searchfit_core.errors import SearchfitError


def never(rows):
    pytest.fail(f"It computed {rows} again.")


@pytest.mark.parametrize("shape", [(3,), (3, 1), (3, 5)])
def test_values_come_back_in_the_order_and_shape_that_was_asked_for(tmp_path, shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    ArrayCache(tmp_path).put(["1", "01", "c"], values)
    found = ArrayCache(tmp_path).get("", ["c", "1", "01", "c"], [1] * 4, never)
    np.testing.assert_array_equal(found, values[[2, 0, 1, 2]], strict=True)


def test_a_call_holds_only_the_values_that_it_asks_for(tmp_path):
    values = np.random.default_rng(0).random((5000, 256), np.float32)
    ArrayCache(tmp_path).put([str(row) for row in range(5000)], values)
    tracemalloc.start()
    found = ArrayCache(tmp_path).get("", ["7", "4000"], [1, 1], never)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (found == values[[7, 4000]]).all()
    assert peak < values.nbytes / 50


def test_threads_share_a_cache(tmp_path):
    cache = ArrayCache(tmp_path)

    def ask(start):
        keys = [str(number) for number in range(start, start + 10)]
        return cache.get("", keys, [1] * 10, lambda rows: start + np.array(rows)).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(ask, range(12))) == [list(range(start, start + 10)) for start in range(12)]


@pytest.mark.parametrize("kept", [50, 40_000])
def test_a_file_that_was_cut_off_is_computed_again(tmp_path, caplog, kept):
    cache, keys = ArrayCache(tmp_path), [str(row) for row in range(100)]
    cache.put(keys, np.zeros((100, 256)))
    cache.path.write_bytes(cache.path.read_bytes()[:kept])
    assert cache.get("", keys, [1] * 100, lambda rows: np.ones((len(rows), 256))).all()
    assert "is damaged" in caplog.text


def test_a_file_that_cannot_be_opened_is_named(tmp_path):
    ArrayCache(tmp_path).path.mkdir()
    with pytest.raises(SearchfitError, match=r"Cannot use .*arrays\.sqlite"):
        ArrayCache(tmp_path).put(["a"], [1.0])
