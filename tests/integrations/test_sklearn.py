import pickle

import numpy as np
import pytest
from scipy import sparse

import expweights as ew

pytest.importorskip("sklearn")
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale
from sklearn.utils.estimator_checks import check_estimator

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


def test_the_combiner_row_by_row_forecasts_as_replay_does(rows):
    X, y = rows[1][:60, None] + rows[0][:60], rows[1][:60]
    run, combiner = ew.replay(X, y, "squint"), ForecastCombiner("squint").fit(X[:1], y[:1])
    for t in range(1, 60):
        assert combiner.predict(X[t : t + 1]) == pytest.approx(run.predictions[t], rel=1e-12)
        combiner.partial_fit(X[t : t + 1], y[t : t + 1])
        combiner = pickle.loads(pickle.dumps(combiner)) if t == 30 else combiner
    assert combiner.weights_ == pytest.approx(run.next_weights)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("intercept", [True, False])
def test_the_regressor_is_ridge_regression_where_that_predicts_best(rows, form, intercept):
    X, y = rows[0] + [0, 0, 50, 2020], rows[1]
    ours = OnlineRegressor(fit_intercept=intercept).fit(form(X), y)
    theirs = Ridge(0.5, fit_intercept=intercept).fit(X, y)
    assert ours.coef_ == pytest.approx(theirs.coef_)
    assert ours.intercept_ == pytest.approx(theirs.intercept_)


def wide(width, count=1500):
    """Features, and a margin of variance 1. The last 1000 rows are for scoring."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(count + 1000, width))
    return X, X[:, :400] @ rng.normal(size=min(width, 400)) / np.sqrt(min(width, 400)), rng


def pinball(prediction, y):
    return max(0.6 * (y - prediction), 0.4 * (prediction - y))


@pytest.mark.parametrize("loss", ["square", "absolute", pinball])
def test_the_regressor_follows_the_units_of_y(rows, loss):
    X, y = rows
    plain, large = (OnlineRegressor(loss=loss).fit(X, each) for each in (y, 1e6 * y + 1e9))
    assert (large.predict(X) - 1e9) / 1e6 == pytest.approx(plain.predict(X), abs=1e-2)
    assert plain.score(X, y) > 0.9


def test_absolute_loss_shrugs_off_absurd_targets(rows):
    X, y = rows[0], rows[1].copy()
    y[[0, 300]] = 1e8
    ours = OnlineRegressor(loss="absolute", shuffle=False).fit(X, y)
    assert [ours.intercept_, *ours.coef_] == pytest.approx([5, 3, -2, 0, 1], abs=0.3)


def test_a_loss_on_another_scale_than_the_targets(rows):
    X, counts = rows[0], np.random.default_rng(0).poisson(np.exp(3 + 0.5 * rows[0][:, 0]))
    ours = OnlineRegressor(loss=lambda p, y: np.exp(p) - y * p, passes=3).fit(X, counts)
    assert [ours.intercept_, *ours.coef_] == pytest.approx([3, 0.5, 0, 0, 0], abs=0.05)


def test_the_regressor_beats_the_mean_at_every_width_with_no_cliff():
    scores, (features, margin, rng) = {}, wide(2000, 500)
    y = margin + 0.5 * rng.normal(size=len(margin))
    for width in (499, 501, 2000):
        X = features[:, :width]
        scores[width] = OnlineRegressor().fit(X[:500], y[:500]).score(X[500:], y[500:])
        noise = rng.normal(size=len(X))
        assert OnlineRegressor().fit(X[:500], noise[:500]).score(X[500:], noise[500:]) > -0.02
    assert min(scores.values()) > 0.1
    assert scores[499] == pytest.approx(scores[501], abs=0.02)


@pytest.mark.parametrize("width", [20, 499, 501, 2000])
@pytest.mark.parametrize(("loss", "theirs"), [("logistic", "log_loss"), ("hinge", "hinge")])
def test_the_classifier_matches_one_pass_of_sgd(width, loss, theirs):
    X, margin, rng = wide(width)
    y = 5 * margin + rng.logistic(size=len(X)) > 0
    models = (
        OnlineClassifier(loss=loss),
        SGDClassifier(theirs, max_iter=1, tol=None, random_state=0),
    )
    ours, sgd = (model.fit(X[:1500], y[:1500]).score(X[1500:], y[1500:]) for model in models)
    assert ours >= sgd


def test_several_classes_get_a_softmax():
    X, y = datasets.load_digits(return_X_y=True)
    X = scale(X)
    ours = OnlineClassifier().fit(X[::2], y[::2])
    assert log_loss(y[1::2], ours.predict_proba(X[1::2])) < 0.25
    assert OnlineClassifier(loss="hinge").fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9


def test_rows_one_at_a_time_or_sparse_give_the_same_model():
    X, margin, _ = wide(600, 0)
    X, y = np.where(X[:80] > 1, X[:80], 0.0), np.digitize(margin[:80], [-0.5, 0.5])
    whole = OnlineClassifier(shuffle=False).fit(sparse.csr_array(X), y)
    pieces = OnlineClassifier()
    for t in range(80):
        pieces.partial_fit(X[t : t + 1], y[t : t + 1], classes=[0, 1, 2]).predict(X[:1])
        pieces = pickle.loads(pickle.dumps(pieces)) if t == 40 else pieces
    np.testing.assert_allclose(pieces.coef_, whole.coef_, atol=1e-10)
    for row, message in [(X[:1] + np.nan, "NaN"), (X[:1] + 1e200, "outside"), (X[:1, :5], "600")]:
        with pytest.raises(ValueError, match=message):
            pieces.partial_fit(row, y[:1])
    np.testing.assert_allclose(pieces.intercept_, whole.intercept_, atol=1e-10)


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


@pytest.mark.parametrize(
    "estimator", [ForecastCombiner("squint"), OnlineRegressor(), OnlineClassifier()], ids=repr
)
def test_a_refused_fit_leaves_the_last_one_whole(rows, estimator):
    X, y = rows[0], np.sign(rows[1])
    before = estimator.fit(X, y).predict(X)
    with pytest.raises(ew.InputError, match=r"1e\+200"):
        estimator.fit(np.full((2, 9), 1e200), [-1.0, 1.0])
    np.testing.assert_array_equal(estimator.predict(X), before)
    with pytest.raises(ValueError, match="9 features"):
        estimator.partial_fit(np.ones((1, 9)), np.ones(1))
