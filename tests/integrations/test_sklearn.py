import numpy as np
import pytest
from scipy import sparse

import expweights as ew

pytest.importorskip("sklearn")
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

from expweights.integrations import sklearn as adapters
from expweights.integrations.sklearn import ForecastCombiner, OnlineClassifier, OnlineRegressor


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    return X, X @ [3.0, -2.0, 0.0, 1.0] + 5 + rng.normal(size=400)


@pytest.mark.parametrize(
    "estimator", [ForecastCombiner("squint"), OnlineRegressor(), OnlineClassifier()], ids=repr
)
def test_scikit_learns_own_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    # That one runs only if SciPy was started in its experimental array mode.
    left = {result["check_name"] for result in results if result["status"] != "passed"}
    assert left <= {"check_array_api_input"}


def test_the_combiner_in_pieces_forecasts_as_replay_does(rows):
    X, y = rows
    X = np.where(X > 1.5, np.nan, y[:, None] + X * [1, 2, 3, 4])
    run = ew.replay(X, y, "squint")
    combiner = ForecastCombiner("squint").fit(X[::-1], y).fit(X[:100], y[:100])
    for start, stop in [(100, 101), (101, 399)]:
        combiner.predict(X)
        combiner.partial_fit(X[start:stop], y[start:stop])
        assert combiner.predict(X[stop:])[0] == pytest.approx(run.predictions[stop], rel=1e-12)
    assert combiner.partial_fit(X[399:], y[399:]).weights_ == pytest.approx(run.next_weights)


def test_a_refused_row_leaves_the_combiner_as_it_was():
    combiner = ForecastCombiner("squint", "percentage").fit([[1.0, 3.0]] * 5, [1.0] * 5)
    before = combiner.weights_
    with pytest.raises(ew.InputError, match="percentage"):
        combiner.partial_fit([[1.0, 3.0]] * 3, [3.0, 3.0, 0.0])
    assert (combiner.weights_ == before).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_default_regressor_is_ridge_regression(rows, form, intercept):
    X, y = rows[0] + [0, 0, 50, 2020], rows[1]
    ours = OnlineRegressor(fit_intercept=intercept).fit(form(X), y)
    theirs = Ridge(0.5, fit_intercept=intercept).fit(X, y)
    assert ours.coef_ == pytest.approx(theirs.coef_)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)


def test_the_regressor_follows_the_units_of_y_with_any_number_of_features(rows, monkeypatch):
    X, y = rows
    for most in (500, 0):
        monkeypatch.setattr(adapters, "MOST_RIDGE", most)
        monkeypatch.setattr(adapters, "MOST_METAGRAD", most)
        plain, large = (OnlineRegressor().fit(X, outcomes) for outcomes in (y, 1e6 * y + 1e9))
        assert large.predict(X) == pytest.approx(1e6 * plain.predict(X) + 1e9)
        assert plain.score(X, y) > 0.9


def test_partial_fit_plays_the_users_learner_on_the_rows_as_given(rows):
    X, y = rows

    def make(d):
        return ew.OnlineRidge(ew.Reals(d), step=0.01)

    ours = OnlineRegressor(make).partial_fit(X[:7], y[:7]).partial_fit(X[7:], y[7:])
    run = ew.play(make(5), np.column_stack([X, np.ones(400)]), y)
    assert [*ours.coef_, ours.intercept_] == pytest.approx(run.learner.predict())


@pytest.mark.parametrize("load", [datasets.load_breast_cancer, datasets.load_wine])
def test_one_pass_classifies_about_as_well_as_a_batch_fit(load):
    X, y = load(return_X_y=True)
    X = scale(X)
    ours, batch = (m.fit(X[::2], y[::2]) for m in (OnlineClassifier(), LogisticRegression()))
    assert ours.score(X[1::2], y[1::2]) > batch.score(X[1::2], y[1::2]) - 0.03


def test_refusals_name_the_remedy(rows):
    X, y = rows
    started = OnlineClassifier().partial_fit(X, y > 5, classes=[False, True])
    for call, remedy in [
        (lambda: OnlineClassifier().partial_fit(X, y > 5), "needs classes="),
        (lambda: started.partial_fit(X[:1], [2]), "label 2 is none"),
        (lambda: started.partial_fit(X[:1], [0], classes=[0, 1, 2]), "must stay"),
        (lambda: OnlineClassifier(loss="square").fit(X, y > 5), "'logistic' or 'hinge'"),
        (lambda: OnlineRegressor("ridge").fit(X, y), "function from the dimension"),
    ]:
        with pytest.raises(ew.InputError, match=remedy):
            call()
    assert not hasattr(OnlineClassifier(loss="hinge"), "predict_proba")
