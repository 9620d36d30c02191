"""A large panel's forecasts are read when they are needed, with the results of a copy."""

import pickle

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import expweights as ew
from expweights.forecast import lazy, model
from expweights.tables import arrange


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(lazy, "WINDOW_VALUES", 2400)
    monkeypatch.setattr(model, "VALUES_PER_CALL", 1600)


def panel():
    rng, (series, time) = np.random.default_rng(0), np.divmod(np.arange(1200), 40)
    y = 50 + rng.normal(size=1200)
    forecasts = {name: y + size * rng.normal(size=1200) for size, name in enumerate("abc", 1)}
    forecasts["a"][[77, 900]], forecasts["b"][::13] = 1e9, np.nan
    return pl.DataFrame({"unique_id": series, "time": time, "y": y} | forecasts)


@pytest.mark.parametrize("shuffle", [False, True])
def test_the_results_are_those_of_a_copy(monkeypatch, shuffle):
    table = panel().sample(fraction=1, shuffle=shuffle, seed=0).fill_nan(None)
    table = pl.concat([table[:500], table[500:501], table[501:]], rechunk=False)
    copied = ew.combine(table, pool=False, intervals=80)
    monkeypatch.setattr(arrange, "LEAST_LAZY_CELLS", 0)
    late = pickle.loads(pickle.dumps(ew.combine(table, pool=False, intervals=80)))
    assert isinstance(late.run.parts[0].rounds.forecasts, lazy.LazyRows)
    for name in ("forecasts", "weights", "long_weights", "scores"):
        assert_frame_equal(getattr(late, name), getattr(copied, name))
    assert late.summary == copied.summary
    assert late.summary["absurd"]
    assert_frame_equal(late.scores_by("series"), copied.scores_by("series"))
    assert late.explain(unique_id=20, time=30) == copied.explain(unique_id=20, time=30)
    np.testing.assert_equal(late._curves().cumulative, copied._curves().cumulative)


def test_a_pandas_frame_is_copied_since_it_may_change(monkeypatch):
    monkeypatch.setattr(arrange, "LEAST_LAZY_CELLS", 0)
    table = panel().to_pandas()
    result, expected = ew.combine(table, pool=False), ew.combine(table, pool=False).summary
    table.loc[:, "c"] = 0.0
    assert result.summary == expected


def test_any_index_gives_what_an_array_gives():
    values = np.arange(6000.0).reshape(1000, 2, 3)
    rows, some = lazy.lazy_rows(values.shape, values.__getitem__), np.array([5, 900, 5])
    for key in (7, some, (some, 1), (7, 0), np.s_[:0], np.s_[:1], np.s_[990:2000, :, 2], np.s_[:]):
        np.testing.assert_array_equal(rows[key], values[key])
    blocks = [rows[first : first + 70] for first in range(0, 1000, 70)]
    np.testing.assert_array_equal(np.concatenate(blocks), values)
