"""The format's own names for kernels' fields. They go by position, so a field's name is free."""

from functools import cache
from typing import Any

from ...core.jit import Callback
from ...core.kernels import SCRATCH, Scalars

UNNAMED = "-"
"""Adds no step to a path, so that a wrapper leaves the paths within it as they were."""

SAVED_NAMES = {
    "action_sets._ActionTable": "actions",
    "action_sets._Frame": "origin axes",
    "action_sets._Stretch": "origin widths low high free",
    "aggregating.Aggregating": "prior engine excess roster span",
    "aggregating._Span": "low high",
    "barriers.LogBarrier": "normals root",
    "barriers.Probe": "centre step dual",
    "base.ExpertGame": "weigher prior regrets totals",
    "base.Player": "strategy placement losses point estimate streamed_estimates totals",
    "base.PlayerTotals": "index streamed_excess",
    "base._ExpertTotals": "admitted",
    "base._FreeTotals": "loss",
    "base._OnFree": "kernel free constants usage totals",
    "baselines.Median": "prior fallback",
    "baselines.PriorWeigher": "prior",
    "beta._BetaKernel": "mirror mean tally",
    "beta._OutcomeTotals": "loss successes",
    "blend.Blend": "learner prior fallback weights regrets drift roster batch",
    "blend._Batch": "size",
    "boa.BOAWeigher": "prior scores spreads rates",
    "bounds.Bounded": "- clipping_loss",
    "callbacks.VectorCallback": "given result",
    "charges.Charges": "origin linear totals",
    "charges._Coefficients": "constant length square",
    "coin_betting.CoinWeigher": "prior regrets wealth totals",
    "coin_betting._CoinTotals": "rounds",
    "cones.ConeHull": "relay",
    "correction.History": "tracks range peaks targets",
    "correction.Track": "rows settled noise steepness unit last recent typical offset",
    "correction._Peaks": "record window rows",
    "correlation.Correlation": "estimate batches signs rows",
    "cumulant._CalledCumulant": "values gradients",
    "cumulant._Differentiated": "cumulant",
    "cumulant._OwnFamily": "tilt latest",
    "curved.CurvedNewton": "newton directions bends",
    "curved.CurvedTotals": (
        "rounds prices last_price growth last_growth pending_growth steepest moves squares"
    ),
    "curved.IsotropicPosterior": "mean start moved totals region",
    "curved.Newton": "posterior region squares charges hint totals tuning",
    "curved.NewtonTuning": "reach",
    "curved.RowCurvature": "row totals",
    "curved.SumOfSquares": "origin triangle vector constant",
    "curved._Constant": "value",
    "curved._CurvatureTotals": "given slope bend",
    "design.Design": "masses whitening",
    "deviations.Deviations": "roster listed totals",
    "deviations._Count": "listed",
    "draws.Random": "state",
    "entropic.Lambert": "multiplier",
    "euclidean.CalledProjection": "relay",
    "euclidean.OntoBox": "low high",
    "evidence.Evidence": "used new retention",
    "families.BetaFamily": "latest",
    "families.FiniteFamily": "region",
    "families.GaussianFamily": "origin region",
    "families.PoissonFamily": "region",
    "finite._InPython": "relay",
    "finite._Points": "points axes scorer",
    "fixed_share.ShareWeigher": "hedge totals",
    "fixed_share._ShareTotals": "share cost",
    "flows.FlowHull": "tails heads supplies laplacian",
    "gaussian.GaussianPosterior": "mean rows variances start ridge totals",
    "gaussian.GaussianTotals": "kept priors growth",
    "guard.Guard": "weights regrets excess seen totals",
    "guard._Totals": (
        "potential gaps temperature deviation difference wait has_stepped_in rises backlog "
        "is_trailing answers peak"
    ),
    "hedge.HedgeTotals": "log_experts largest",
    "hedge.HedgeWeigher": "engine seen totals schedule",
    "hedge._Region": "hull totals",
    "hedge._RegionTotals": "slack",
    "hedge._Tempered": "mirror",
    "hedging.FiniteKernel": "mirror lift masses summed_losses",
    "hedging.Tilted": "axes centre",
    "history.History": "scale tracks range targets constants",
    "history.Scale": (
        "times noise steepness excess centre_noise paired_noise centre_loss level spread "
        "last_outcome surprises calm"
    ),
    "history.Track": "rows last recent bias mean_outcome",
    "iprod.Bernstein": "prior variances logs integers log_integers degree rate_prior",
    "iprod._Degree": "rounds",
    "laplacian.Laplacian": "starts others batch_starts batches edge_entries",
    "learner.Game": "kernel action summed_feedback totals",
    "learner.GameTotals": "rounds loss has_acted",
    "ledger.Account": "balance push open_free above below high low highest lowest",
    "ledger.Ledger": "accounts totals",
    "ledger._LedgerTotals": "rows wait earliest",
    "linear.Geometry": "size",
    "linear.JohnStrategy": "engine posterior geometry schedule random totals",
    "linear.JohnTotals": "next_rate exploration explored",
    "linear.LinearTotals": "rounds rate gaps last_gap cumulants",
    "linear.LinearUpdate": "start natural history totals",
    "linear.Mirror": "engine family pace projected heard totals",
    "linear.MirrorTotals": "first_cumulant own_loss charged",
    "loop.Group": "rule regrets roster scales status",
    "loop._Status": "is_ready lessons last_outcome",
    "mahalanobis.Corners": "solver",
    "mahalanobis.EuclideanMetric": "region",
    "mahalanobis.Faces": "normals offsets tidy solver",
    "mahalanobis.Multiplier": "value",
    "mahalanobis.Sphere": "ball multiplier",
    "metagrad._MetaGradKernel": "followers log_prior logs charges squares scales surrogate reach",
    "metagrad._RateLearner": "posterior region",
    "metagrad._Scales": "limit unit evidence",
    "mixture.RateGrid": "rates log_masses",
    "mlpol.PolyWeigher": "prior regrets variances growth",
    "mlpol._Growth": "jumps doublings",
    "moments.Cloud": "points masses root",
    "moments.Coupling": "factor",
    "moments.Root": "matrix",
    "moments.Spiked": "diagonal mean coupling",
    "nnls.Nnls": "weights",
    "outcomes.OutcomeRange": "has_negative one has_repeat has_other",
    "outliers.OutlierFilter": "weights records",
    "outliers.Record": "error last_outcome outcomes",
    "posteriors.AxisPosterior": "moments design masses",
    "posteriors.Chains": "sweeps",
    "posteriors.Cube": "moments",
    "posteriors.Listed": "moments design",
    "posteriors.Sampled": "moments design normals chains",
    "posteriors.UnitBall": "moments",
    "preconditioned.CorrelatedFamily": "origin covariance region",
    "preconditioned.FromWhitened": "rule covariance",
    "protocol.SeenSet": "seen totals",
    "protocol._Count": "seen",
    "python_learners.PythonWeigher": "regrets seat",
    "python_learners._Slot": "guest",
    "rate_priors.Cells": "low high log_masses",
    "rate_priors.OnGrid": "grid",
    "rates.FromGaps": "fallback",
    "rates.FromLengths": "squares",
    "rates.FromPeaks": "lengths",
    "rates.FromRadius": "lengths reach",
    "rates.RadiusEstimate": "start sizes",
    "rates.Scheduled": "schedule",
    "rates.Squares": "summed",
    "rates._Sizes": "radius diameter rounds",
    "reduction.OwnRates": "pairs stakes log_wealth",
    "reduction.Pairs": "prior regrets gains grid surrogate",
    "regression.Regression": "coefficients products moments evidence",
    "ridge.Ridge": "gate histories posterior",
    "rule.Auto": "stacking guards inherited places",
    "rule.IntervalRule": "errors shape ranges positives ledger",
    "scale.ErrorScale": "series horizons scale location",
    "scale._Horizon": "rows ratios factor",
    "scale._SeriesErrors": "totals tracks",
    "scale._SeriesTotals": "rows size last_outcome",
    "scale._Track": (
        "rows size bias spread level magnitude swing jump step last_point recent_rows recent_size "
        "recent_bias"
    ),
    "scaling.Clipped": "inner unit closed",
    "scaling.Unit": "size inverse at_restart used",
    "scaling.UnitFree": "inner unit",
    "scrible.ScribleStrategy": "engine barrier size schedule random probe side",
    "scrible.Side": "sign",
    "second_order._First": "logits log_weights",
    "second_order._UsageMixture": "hull surrogate rates log_weights logits slacks squares first",
    "shape.Shape": "counts quantiles totals",
    "skill.Skill": "ratios losses centre_losses fading",
    "skill._LazyFading": "applied due",
    "spikes.Spikes": "forecasts agreement reach",
    "squint.SquintTotals": "rounds log_growth",
    "squint.SquintWeigher": "prior regrets variances totals rate_prior",
    "stacking.Level": "skill regression clock",
    "stacking.Stacking": (
        "outliers pool series histories deviations spikes correlation scores constants"
    ),
    "stacking._Clock": "batches rows open_rows elapsed pool_rows",
    "tilt.Tilt": "family region tilt totals",
    "tilt.TiltTotals": "support",
    "trees.TreeHull": "ends starts",
    "tuning.Balanced": "size",
    "tuning._Scaled": "schedule",
    "widened.Widened": "rule",
    "zeros.Positives": "rows count summed squares",
}
"""For each "module.Class", the names of its fields in order, less constants and scratch.

A renamed or moved class needs its key changed. Any change to a line's names is a change of format.
"""


def saved_name(owner: object, field: str) -> str:
    kind: type = type(owner)
    return _names_of(kind).get(field, field)


def table_key(kind: type) -> str | None:
    """Return the key of one of our classes in `SAVED_NAMES`. Users' kernels keep their own names."""
    kind = _declaring(kind)
    path = kind.__module__.split(".")
    return f"{path[-1]}.{kind.__name__}" if path[0] == "expweights" else None


def _declaring(kind: type) -> type:
    """A subclass that only changes a NamedTuple's methods is saved as the NamedTuple."""
    return next((base for base in kind.__mro__ if "_fields" in vars(base)), kind)


def state_fields(kind: Any) -> list[str]:
    """Return the fields of a class of kernel that can hold state."""
    if issubclass(kind, Scalars):
        return list(kind.defaults)
    constants, types = (bool, int, float, Callback), _declaring(kind).__annotations__
    return [name for name in kind._fields if name != SCRATCH and types[name] not in constants]


@cache
def _names_of(kind: type) -> dict[str, str]:
    key = table_key(kind)
    if key not in SAVED_NAMES:
        return {}
    fields, names = state_fields(kind), SAVED_NAMES[key].split()
    assert len(fields) == len(names), f"SAVED_NAMES[{key!r}] must name each of {fields}."
    return dict(zip(fields, names, strict=True))
