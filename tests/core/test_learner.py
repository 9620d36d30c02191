import numpy as np
import pytest

import expweights as ew

ROW = np.array([1.0, 0.0, 1.0])


@pytest.mark.parametrize(
    "row",
    [
        *(ROW.astype(kind) for kind in ("f4", ">f8", "i8", bool, object, np.longdouble)),
        np.repeat(ROW, 2)[::2],
        np.frombuffer(b"\0" + ROW.tobytes(), offset=1),
        np.ma.array(ROW),
        ROW.tolist(),
    ],
)
def test_feedback_of_any_numeric_type_or_layout_gives_the_same_action(row):
    learner, plain = ew.Squint(3), ew.Squint(3)
    learner.update(row)
    plain.update(ROW)
    np.testing.assert_array_equal(learner.predict(), plain.predict())


@pytest.mark.parametrize(
    "row",
    [ROW[:2], ROW[None], np.array(1.0), ROW + 0j, np.zeros(3, "M8[D]"), np.ma.array(ROW, mask=ROW)],
)
def test_other_feedback_is_refused(row):
    learner = ew.Squint(3)
    with pytest.raises(ew.InputError):
        learner.update(row)
    assert learner.rounds == 0
