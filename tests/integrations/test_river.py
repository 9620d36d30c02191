import numpy as np
import pytest

import expweights as ew

pytest.importorskip("river")
from river import base, checks, datasets, dummy, evaluate, metrics, naive_bayes

from expweights.integrations.river import EnsembleClassifier, EnsembleRegressor


class Pollster(base.Regressor):
    """Gives one feature, corrected by its last error."""

    def __init__(self, name):
        self.name, self.error = name, 0.0

    def predict_one(self, x):
        return None if x.get(self.name) is None else x[self.name] - self.error

    def learn_one(self, x, y):
        self.error = (x.get(self.name) or y) - y


@pytest.mark.parametrize("kind", [EnsembleRegressor, EnsembleClassifier])
def test_rivers_own_checks(kind):
    model = kind(**next(kind._unit_test_params()), rule="squint")
    assert not model._unit_test_skips()
    checks.check_estimator(model)


def test_the_regressor_forecasts_as_replay_does_on_the_models_honest_forecasts():
    names = ["gallup", "ipsos", "you_gov"]
    ensemble = EnsembleRegressor(map(Pollster, names), "squint")
    twins, said, ours, outcomes = [*map(Pollster, names)], [], [], []
    for x, y in datasets.TrumpApproval().take(200):
        said.append([twin.predict_one(x) for twin in twins])
        ours.append(ensemble.predict_one(x))
        outcomes.append(y)
        for model in (ensemble, *twins):
            model.learn_one(x, y)
    run = ew.replay(said, outcomes, "squint")
    assert ours == pytest.approx(run.predictions, rel=1e-12)
    assert ensemble.weights == pytest.approx(run.next_weights)


@pytest.mark.parametrize("broken", [None, np.nan, np.inf, -1e200])
def test_a_model_without_a_number_sleeps(broken):
    ensemble = EnsembleRegressor([Pollster("a"), Pollster("b")], "squint")
    assert ensemble.predict_one({"a": 3.0, "b": broken}) == 3.0


def test_the_classifier_finds_the_good_model_among_seven_classes():
    rows = list(datasets.ImageSegments().take(300))
    classes = sorted({label for _, label in rows})
    models = [dummy.PriorClassifier(), naive_bayes.GaussianNB(), dummy.NoChangeClassifier()]
    ensemble = EnsembleClassifier(models, "squint", classes=classes)
    ours, best = (
        evaluate.progressive_val_score(rows, model, metrics.Accuracy()).get()
        for model in (ensemble, naive_bayes.GaussianNB())
    )
    assert ours > best - 0.05 > 3 / 7
    assert np.argmax(ensemble.weights) == 1
    with pytest.raises(ew.InputError, match="classes="):
        ensemble.learn_one(rows[0][0], "lava")
