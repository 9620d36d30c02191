"""However a history is cut into runs, each row gets the forecast that one long run gives it."""

import numpy as np
import pytest

import expweights as ew
from tests.state.mornings import HISTORIES, STYLES


@pytest.mark.parametrize("name", HISTORIES)
def test_day_by_day_equals_one_long_run(name, tmp_path):
    history, state = HISTORIES[name](), tmp_path / "daily.state"
    rng = np.random.default_rng(len(name))
    whole = history.whole()
    expected, found, last = history.ours(whole.forecasts), {}, None
    mornings = history.mornings()
    for now in [*(m for m in mornings[:-1] if rng.random() < 12 / len(mornings)), mornings[-1]]:
        for table, truth in history.files(last, now, rng.choice(STYLES)):
            for _ in range(1 + (rng.random() < 0.2)):
                shuffled = table[rng.permutation(len(table))]
                options = history.options if last is None or rng.random() < 0.5 else {}
                result = ew.combine(shuffled, truth=truth, state=state, **options)
                for key, values in history.ours(result.forecasts).items():
                    if key in expected and not (key in found and np.isnan(values).all()):
                        np.testing.assert_allclose(values, expected[key], rtol=1e-9, err_msg=key)
                        found[key] = values
        last = now
    assert found.keys() == expected.keys()
    if history.truth is None:
        # The last run, given every outcome, has also learned what the long run has.
        ours, theirs = (
            result.summary["certificate"]["forecasters"]
            for result in (ew.combine(history.table, state=state), whole)
        )
        assert ours == {name: pytest.approx(both) for name, both in theirs.items()}
