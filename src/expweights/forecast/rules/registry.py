"""The named rules, each a recipe from a `RuleConfig` to a kernel."""

from collections.abc import Callable

from ...core.arrays import Floats
from ...core.errors import InputError
from ...core.weights.mixture import ProdSurrogate, RateGrid
from ...experts.base import Weigher
from ...experts.boa import BOAWeigher
from ...experts.coin_betting import CoinWeigher
from ...experts.fixed_share import ShareWeigher
from ...experts.hedge import FROM_GAPS, WORST_CASE, HedgeWeigher
from ...experts.mlpol import PolyWeigher
from ...experts.python_learners import MakeLearner, PythonLearnerPool
from ...experts.reduction import Pairs
from ...experts.scaling import Clipped, UnitFree
from ...experts.squint import SquintWeigher
from .aggregating import Aggregating
from .auto import Auto
from .baselines import Median, PriorWeigher
from .blend import Blend, PolyBlend, fallback_weights
from .protocol import Rule, RuleConfig
from .ridge import Ridge
from .widened import Widened

RuleChoice = str | MakeLearner
Recipe = Callable[[RuleConfig], Rule]

DEFAULT_RULE = "auto"


def _blend(weigher: Callable[[Floats], Weigher]) -> Recipe:
    return lambda config: Blend.of(weigher(config.prior), config.prior)


RULES: dict[str, Recipe] = {
    "auto": Auto.of,
    "squint": _blend(lambda prior: Clipped.of(SquintWeigher.of(prior))),
    "iprod": _blend(lambda prior: Clipped.of(Pairs.of(prior, RateGrid.halving(), ProdSurrogate()))),
    "coin-betting": _blend(lambda prior: Clipped.of(CoinWeigher.of(prior))),
    "hedge": _blend(
        lambda prior: UnitFree.of(HedgeWeigher.of(prior, WORST_CASE, exact_gaps=False))
    ),
    "adahedge": _blend(lambda prior: UnitFree.of(HedgeWeigher.of(prior, FROM_GAPS))),
    "fixed-share": _blend(lambda prior: UnitFree.of(ShareWeigher.of(prior))),
    "mlpol": lambda config: PolyBlend.of(UnitFree.of(PolyWeigher.of(config.prior)), config.prior),
    "boa": _blend(lambda prior: UnitFree.of(BOAWeigher.of(prior))),
    "ridge": Ridge.of,
    "bayes": lambda config: Aggregating.of(config, "bayes"),
    "aggregating": lambda config: Aggregating.of(config, "aggregating"),
    "mean": _blend(lambda prior: PriorWeigher(prior.copy())),
    "median": lambda config: Median(config.prior.copy(), fallback_weights(config.prior)),
}


def as_rule(choice: RuleChoice) -> str | PythonLearnerPool:
    """Return a known rule's name, or a pool for the user's own learners."""
    if callable(choice):
        return PythonLearnerPool(choice)
    if hasattr(choice, "predict"):
        raise InputError("rule takes a function from k to a learner, as lambda k: ew.Hedge(k).")
    name = str(choice).strip().lower().replace("_", "-")
    if name not in RULES:
        raise InputError(f"Unknown rule {choice!r}. Choose from {', '.join(RULES)}.")
    return name


def pools_by_default(choice: RuleChoice | PythonLearnerPool) -> bool:
    """Tell whether a rule finds for itself the size of each pooled series, and how much it borrows."""
    return isinstance(choice, str) and as_rule(choice) == "auto"


def build(rule: str | PythonLearnerPool, config: RuleConfig) -> Rule:
    if isinstance(rule, str):
        kernel = RULES[rule](config)
    elif config.has_prior:
        raise InputError("Your own learner keeps its own prior; pass it there, not as prior=.")
    else:
        kernel = Blend.of(Clipped.of(rule.weigher(len(config.prior))), config.prior)
    return Widened.of(kernel, config) if config.sparse and not isinstance(kernel, Auto) else kernel
