import pickle

import numpy as np
import pytest

import expweights as ew

pytest.importorskip("river")
from river import base, checks, datasets, dummy, evaluate, linear_model, metrics, naive_bayes, stats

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


class Weighted(Pollster):
    seen = 0.0

    def learn_one(self, x, y, w=1.0):
        self.seen += w


def test_a_weight_reaches_the_models_and_scales_the_rows_regret():
    ensemble = EnsembleRegressor([Weighted("a"), Weighted("b")], "squint")
    x, regret = {"a": 1.0, "b": 3.0}, 0.0
    for y, w in [(1.0, 4), (3.0, 1), (9.0, 0), (2.5, 2)]:
        regret += w / 4 * ((ensemble.predict_one(x) - y) ** 2 - (1.0 - y) ** 2)
        ensemble.learn_one(x, y, w=w)
    assert ensemble.combiner.regret(0) == pytest.approx(regret)
    assert [model.seen for model in ensemble] == [7, 7]
    mixed = EnsembleRegressor([Weighted("a"), Pollster("b")], "squint")
    for w, message in [(2, "Pollster takes no weight"), (-1, "at least 0")]:
        with pytest.raises(ew.InputError, match=message):
            mixed.learn_one(x, 1.0, w=w)
    assert (mixed[0].seen, mixed.weights) == (0, [])


def test_forecasts_are_not_reused_for_a_row_that_has_changed():
    ensembles = [EnsembleRegressor(map(Pollster, "ab"), "squint") for _ in range(2)]
    x = {"a": 1.0, "b": 3.0}
    ensembles[0].predict_one(x)
    x["a"] = 9.0
    for ensemble in ensembles:
        ensemble.learn_one(x, 2.0)
        ensemble.learn_one({"a": 9.5, "b": 1.0}, 3.0)
    assert ensembles[0].weights == ensembles[1].weights != [0.5, 0.5]


def test_a_model_without_probabilities_votes():
    class Sign(base.Classifier):
        def predict_one(self, x):
            return x["a"] > 0 if x["a"] else None

        def learn_one(self, x, y):
            pass

    ensemble = EnsembleClassifier([dummy.PriorClassifier(), Sign()], "squint")
    for a in [0, 1, -1] * 30:
        ensemble.learn_one({"a": a}, a > 0)
    assert ensemble.predict_proba_one({"a": 1})[True] > 0.9
    assert ensemble.predict_proba_one({"a": 0})[True] == pytest.approx(1 / 3)


def test_the_classifier_forecasts_as_a_combiner_does():
    rng, classes = np.random.default_rng(0), ["ash", "elm", "oak"]
    ensemble = EnsembleClassifier(
        [dummy.PriorClassifier(), dummy.NoChangeClassifier()], "squint", classes=classes
    )
    live = ew.Combiner("squint", classes=classes)
    for t, label in enumerate(rng.choice(classes, 40, p=[0.6, 0.3, 0.1]).tolist()):
        said = [
            [
                model.predict_proba_one({}).get(c, 0.0) or (0.0 if t else np.nan)
                for model in ensemble
            ]
            for c in classes
        ]
        ours = list(ensemble.predict_proba_one({}).values())
        assert ours == pytest.approx(np.nan_to_num(live.learn(said, label), nan=1 / 3), rel=1e-12)
        ensemble.learn_one({}, label)
        ensemble = pickle.loads(pickle.dumps(ensemble)) if t == 20 else ensemble
    assert ensemble.combiner.regret(1) == pytest.approx(live.regret(1))


def test_the_regressor_forecasts_as_a_combiner_does_whatever_the_order_of_calls():
    rng = np.random.default_rng(0)
    ensemble = EnsembleRegressor(map(Weighted, "abc"), "squint")
    live = ew.Combiner("squint")
    for t in range(200):
        x = dict(zip("abc", rng.normal(size=3).tolist(), strict=True))
        if rng.random() < 0.2:
            x["b"] = [None, np.nan, np.inf][t % 3]
        said = [x[model.name] for model in ensemble]
        said = np.array([np.nan if each == np.inf else each for each in said], float)
        if rng.random() < 0.7:
            assert ensemble.predict_one(x) == pytest.approx(live.peek(said), rel=1e-12)
        if rng.random() < 0.2:
            ensemble.predict_one(dict.fromkeys("abc", 9.0))
        ensemble.learn_one(x, np.float32(0.5) if t % 7 == 0 else 0.5)
        live.learn(said, 0.5)
    assert ensemble.weights == pytest.approx(list(live.weights().values()), rel=1e-12)


@pytest.mark.parametrize("missing", [None, np.nan])
def test_a_missing_target_spoils_no_model(missing):
    models = [linear_model.LinearRegression(), dummy.StatisticRegressor(stats.Mean())]
    ensemble, x = EnsembleRegressor(models, "squint"), {"a": 1.0}
    ensemble.learn_one(x, 1.0)
    before = ensemble.predict_one(x)
    ensemble.learn_one(x, missing)
    assert ensemble.predict_one(x) == before > 0
