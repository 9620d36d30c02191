"""The algorithms as the papers write them: slow, and sharing nothing with the library."""

import numpy as np
from scipy import integrate

DENSITIES = {
    "improper": lambda rate: 1 / rate,
    "uniform": lambda rate: 2.0,
    "cv": lambda rate: 1 / (rate * np.log(rate) ** 2),
    (3.0, 20.0): lambda rate: np.exp(3 * rate - 20 * rate**2),
}
GRID = 2.0 ** -np.arange(1, 31), 1 / (np.arange(1, 31) * np.arange(2, 32))


def over_rates(evidence, rate_prior):
    if rate_prior == "grid":
        return sum(mass * rate * evidence(rate) for rate, mass in zip(*GRID, strict=True))
    density = DENSITIES[rate_prior]
    points = [1e-6, 1e-3, 0.1]
    return integrate.quad_vec(
        lambda rate: rate * density(rate) * evidence(rate), 0, 0.5, epsrel=1e-11, points=points
    )[0]


def squint(regrets, rate_prior="improper"):
    total, squares = regrets.sum(axis=0), (regrets**2).sum(axis=0)
    return over_rates(lambda rate: np.exp(rate * total - rate**2 * squares), rate_prior)


def iprod(regrets, rate_prior):
    return over_rates(lambda rate: np.prod(1 + rate * regrets, axis=0), rate_prior)


def coin_betting(regrets, shape):
    lead = log_wealth = np.zeros(regrets.shape[1])
    for t, regret in enumerate(regrets):
        log_wealth = log_wealth + np.log1p(np.maximum(lead, 0) / (t + 2 * shape) * regret)
        lead = lead + regret
    return np.exp(log_wealth) * np.maximum(lead, 0)


def mlpol(regrets):
    largest = (regrets**2).max(initial=1e-300)
    return np.maximum(regrets.sum(axis=0), 0) / ((regrets**2).sum(axis=0) + largest)


def boa(regrets):
    if not len(regrets):
        return np.ones(regrets.shape[1])
    spreads = np.cumsum(2.2 * regrets**2, axis=0)
    scores = (regrets - regrets**2 / np.sqrt(spreads)).sum(axis=0)
    return np.exp(scores / np.sqrt(spreads[-1])) / np.sqrt(spreads[-1])


def play(weigh, losses, prior):
    """Return the actions of an algorithm given as a function from past regrets to weights."""
    actions, regrets = [], np.zeros((0, len(prior)))
    for row in losses:
        weights = prior * weigh(regrets)
        actions.append(weights / weights.sum() if weights.any() else prior)
        regrets = np.vstack([regrets, actions[-1] @ row - row])
    return np.array(actions)


def squint_plus_l(losses):
    """Return the actions of Squint+L, and how often it restarted."""
    actions, clipped = [], np.zeros((0, losses.shape[1]))
    scale = guess = spent = restarts = 0
    for row in losses:
        weights = squint(clipped / (scale or 1))
        actions.append(weights / weights.sum())
        regret = actions[-1] @ (row - row[0]) - (row - row[0])
        old, scale = scale, max(scale, np.abs(regret).max())
        if scale > 0:
            spent += np.abs(regret).max() / scale
            clipped, guess = np.vstack([clipped, regret * old / scale]), guess or scale
            if scale / guess > spent:
                clipped, guess, restarts = clipped[:0], scale, restarts + 1
    return np.array(actions), restarts
