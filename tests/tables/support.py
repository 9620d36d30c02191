import polars as pl
import pytest

import expweights as ew

# One rule that learns, so that little has to be compiled.
RULE = "squint"


def combine(table, **options):
    return ew.combine(table, **{"rule": RULE} | options)


def ours(forecasts):
    """Our own rows of a result, in whichever layout."""
    return forecasts.filter(pl.col("model") == "combined") if "model" in forecasts else forecasts


def refusal(table, **options):
    with pytest.raises(ew.InputError) as caught:
        combine(table, **options)
    return str(caught.value)
