"""Time each adapter beside the bare call that it wraps, and beside its framework's own estimator."""

import warnings

import numpy as np
from scipy import sparse
from timing import least_seconds

import expweights as ew


def compare(title, count, contestants):
    print(title)
    for name, work in contestants.items():
        print(f"  {name:32}{least_seconds(work, 4) / count * 1e6:10.2f} µs")


def scikit_learn():
    from sklearn.linear_model import SGDClassifier, SGDRegressor

    from expweights.integrations.sklearn import ForecastCombiner, OnlineClassifier, OnlineRegressor

    rng, rows = np.random.default_rng(0), 100_000
    X = rng.normal(size=(rows, 20))
    y = X @ rng.normal(size=20) / 4 + rng.normal(size=rows)
    forecasts = y[:, None] + X[:, :10]
    one_pass = {"max_iter": 1, "tol": None}

    def descent(d):
        return ew.GradientDescent(ew.Reals(d))

    def row_by_row(call, *tables):
        return lambda: [call(*(table[at : at + 1] for table in tables)) for at in range(300)]

    fits = {
        "ew.replay": lambda: ew.replay(forecasts, y, keep_weights=False),
        "ForecastCombiner": lambda: ForecastCombiner().fit(forecasts, y),
        "SGDRegressor": lambda: SGDRegressor(**one_pass).fit(X, y),
        "OnlineRegressor": lambda: OnlineRegressor().fit(X, y),
        "OnlineRegressor, descent": lambda: OnlineRegressor(descent).fit(X, y),
        "SGDClassifier": lambda: SGDClassifier("log_loss", **one_pass).fit(X, y > 0),
        "OnlineClassifier": lambda: OnlineClassifier().fit(X, y > 0),
        "OnlineClassifier, descent": lambda: OnlineClassifier(descent).fit(X, y > 0),
    }
    compare("scikit-learn: fit, a row", rows, fits)
    models = {
        type(model).__name__: (model, table)
        for model, table in [(SGDRegressor(), X), (OnlineRegressor(), X)]
    } | {"ForecastCombiner": (ForecastCombiner(), forecasts)}
    steps = {name: row_by_row(m.partial_fit, table, y) for name, (m, table) in models.items()}
    compare("scikit-learn: partial_fit on one row", 300, steps)
    steps = {name: row_by_row(m.predict, table) for name, (m, table) in models.items()}
    compare("scikit-learn: predict on one row", 300, steps)
    for width in (500, 2000):
        wide = rng.normal(size=(2000, width))
        fits = {
            type(model).__name__: lambda model=model, wide=wide: model.fit(wide, wide[:, 0])
            for model in (SGDRegressor(**one_pass), OnlineRegressor())
        }
        compare(f"scikit-learn: fit, a row of {width} features", len(wide), fits)
    few = sparse.random_array((rows, 100_000), density=5e-4, format="csr", rng=rng)
    fits = {
        type(model).__name__: lambda model=model: model.fit(few, y)
        for model in (SGDRegressor(**one_pass), OnlineRegressor())
    }
    compare("scikit-learn: fit, a row with 50 of 100,000 features", rows, fits)


def river():
    from river import datasets, ensemble, linear_model, optim

    from expweights.integrations.river import EnsembleClassifier, EnsembleRegressor

    def ten(kind):
        return [kind(optim.SGD(1e-9 * (at + 1))) for at in range(10)]

    def stream(models, rows):
        def work():
            for x, y in rows:
                for model in models:
                    model.predict_one(x)
                    model.learn_one(x, y)

        return work

    rows = [({"poll": x["gallup"]}, y) for x, y in datasets.TrumpApproval()]
    linear = linear_model.LinearRegression
    regressors = {
        "the ten models alone": ten(linear),
        "EWARegressor": [ensemble.EWARegressor(ten(linear), learning_rate=1e-6)],
        "EnsembleRegressor": [EnsembleRegressor(ten(linear))],
    }
    streams = {name: stream(models, rows) for name, models in regressors.items()}
    compare("River: predict_one and learn_one, ten regressors", len(rows), streams)
    rows, logistic = list(datasets.Phishing()), linear_model.LogisticRegression
    classifiers = {
        "the ten models alone": ten(logistic),
        "VotingClassifier": [ensemble.VotingClassifier(ten(logistic))],
        "EnsembleClassifier": [EnsembleClassifier(ten(logistic))],
    }
    streams = {name: stream(models, rows) for name, models in classifiers.items()}
    compare("River: the same, ten classifiers", len(rows), streams)


def sktime():
    from sktime.datasets import load_airline
    from sktime.forecasting.naive import NaiveForecaster
    from sktime.forecasting.online_learning import NNLSEnsemble, OnlineEnsembleForecaster

    from expweights.integrations.sktime import OnlineEnsemble

    y = load_airline()
    members = [(how, NaiveForecaster(how)) for how in ("last", "mean", "drift")]

    def steps(forecaster):
        forecaster.fit(y[:-20], fh=1)
        for at in range(len(y) - 20, len(y)):
            forecaster.update(y[at : at + 1]).predict()

    forecasters = {
        "OnlineEnsembleForecaster, NNLS": lambda: steps(
            OnlineEnsembleForecaster(members, NNLSEnsemble(3))
        ),
        "OnlineEnsemble": lambda: steps(OnlineEnsemble(members)),
    }
    compare("sktime: update and predict, three forecasters", 20, forecasters)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    scikit_learn()
    river()
    sktime()
