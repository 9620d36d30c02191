"""The summary of a run, as data and as text."""

from __future__ import annotations

from typing import Any

from ..tables.record import Run
from ..tables.table import counted, listing


def summary_data(run: Run) -> dict[str, Any]:
    first = run.parts[0]
    return {
        "timing": run.timing,
        "layout": run.layout,
        "rule": first.model.rule_name,
        "loss": first.model.loss_name,
        "rows": len(run.outcomes),
        "columns": run.columns,
        "forecasters": sorted({name for part in run.parts for name in part.outputs.forecasters}),
        "notes": list(run.notes),
    }


def summary_text(run: Run) -> str:
    data = summary_data(run)
    lines = [
        run.timing,
        f"{counted(data['rows'], 'row')} ({run.layout}), combined by {data['rule']} "
        f"under {data['loss']} loss.",
        *(f"{role}: {listing(columns)}" for role, columns in run.columns.items()),
        f"forecasters: {listing(data['forecasters'], 50)}",
        *run.notes,
    ]
    return "\n".join(lines)
