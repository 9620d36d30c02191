"""The checks that every learner passes. A family adds a `case` fixture to `LearnerSuite`."""

import copy
import pickle
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pytest

import expweights as ew


@dataclass
class Case:
    make: Callable  # () -> a new learner
    rows: Callable  # (rng, rounds) -> rows for `play`
    comparators: Callable  # (rng) -> some comparators
    heard: Callable = lambda action, row: row  # what `update` is told of a row
    bound_is_sure: bool = True  # False where the bound holds only in expectation
    rounds: int = 60


def stream(case, learner, rows):
    actions = []
    for row in rows:
        actions.append(learner.predict())
        learner.update(case.heard(actions[-1], row))
    return np.array(actions)


def read_only_pickle(learner):
    """Pickle as joblib and Dask may, with arrays that come back read-only."""
    buffers = []
    pickled = pickle.dumps(learner, protocol=5, buffer_callback=buffers.append)
    return pickle.loads(pickled, buffers=[bytes(buffer) for buffer in buffers])


class LearnerSuite:
    @pytest.fixture
    def rows(self, case):
        return case.rows(np.random.default_rng(1), case.rounds)

    def test_streaming_equals_replay(self, case, rows):
        streamed, replayed = case.make(), case.make()
        actions = stream(case, streamed, rows)
        run = ew.play(replayed, rows)
        np.testing.assert_array_equal(run.actions, actions)
        np.testing.assert_array_equal(replayed.predict(), streamed.predict())
        for u in case.comparators(np.random.default_rng(2)):
            assert run.bound(u) == streamed.bound(u)
            if case.bound_is_sure:
                assert run.regret(u) == streamed.regret(u)

    @pytest.mark.parametrize("clone", [copy.deepcopy, read_only_pickle])
    def test_resuming_changes_nothing(self, case, rows, clone):
        whole, half = ew.play(case.make(), rows), len(rows) // 2
        learner = case.make()
        stream(case, learner, rows[:half])
        resumed = clone(learner)
        stream(case, learner, rows[::-1])  # The copy shares nothing with its original.
        rest = ew.play(resumed, rows[half:])
        np.testing.assert_array_equal(rest.actions, whole.actions[half:])
        for u in case.comparators(np.random.default_rng(2)):
            assert rest.bound(u) == whole.bound(u)

    def test_the_future_never_leaks(self, case, rows):
        half, other = len(rows) // 2, rows.copy()
        other[half:] = case.rows(np.random.default_rng(3), len(rows) - half)
        first, second = ew.play(case.make(), rows), ew.play(case.make(), other)
        np.testing.assert_array_equal(first.actions[: half + 1], second.actions[: half + 1])
        assert not np.array_equal(first.actions, second.actions)

    def test_dropping_the_actions_drops_nothing_else(self, case, rows):
        kept, dropped = case.make(), case.make()
        ew.play(kept, rows)
        assert ew.play(dropped, rows, keep_actions=False).actions is None
        np.testing.assert_array_equal(dropped.predict(), kept.predict())

    def test_no_rows_change_nothing(self, case, rows):
        learner = case.make()
        assert len(ew.play(learner, []).actions) == 0
        np.testing.assert_array_equal(
            ew.play(learner, rows).actions, ew.play(case.make(), rows).actions
        )

    def test_a_run_is_not_changed_by_later_rounds(self, case, rows):
        learner, u = case.make(), case.comparators(np.random.default_rng(2))[0]
        run = ew.play(learner, rows)
        before = run.regret(u), run.bound(u)
        ew.play(learner, rows)
        assert (run.regret(u), run.bound(u)) == before

    def test_the_certificate_holds_as_the_rounds_go_by(self, case, rows):
        if not case.bound_is_sure:
            pytest.skip("the bound is on expected regret")
        learner = case.make()
        for part in np.split(rows, [0, 1, 2, 10]):
            ew.play(learner, part)
            for u in case.comparators(np.random.default_rng(2)):
                assert learner.regret(u) <= learner.bound(u) + 1e-9

    def test_refused_input_changes_nothing(self, case, rows):
        learner, untouched = case.make(), case.make()
        for each in (learner, untouched):
            ew.play(each, rows[:5])
        for value in (np.nan, np.inf):
            spoiled = rows.copy()
            spoiled[7, 0] = value
            with pytest.raises(ew.InputError, match="finite"):
                ew.play(learner, spoiled)
        with pytest.raises(ew.InputError, match="shape"):
            ew.play(learner, np.hstack([rows, rows]))
        heard = np.asarray(case.heard(learner.predict(), rows[5]))
        for bad in (heard + np.nan, np.append(heard, 0.0), "text", None):
            with pytest.raises(ew.InputError):
                learner.update(bad)
        np.testing.assert_array_equal(stream(case, learner, rows), stream(case, untouched, rows))
