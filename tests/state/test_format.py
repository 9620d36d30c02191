"""Old files open, bad files are refused, and a write is whole or absent."""

import errno
import json
import os
import shutil
import threading
from collections import namedtuple

import numpy as np
import pytest

import expweights as ew
from expweights.core import files
from expweights.core.kernels import state_of
from expweights.forecast.rules.blend import Blend, PolyBlend
from expweights.forecast.rules.registry import RULES
from expweights.forecast.state import container
from expweights.forecast.state.kernels import saved_fields
from expweights.forecast.state.learner_migrations import migrated
from expweights.forecast.state.names import SAVED_NAMES, state_fields, table_key
from tests.state.damage import forged, goes_on, packed, scratched, unpacked, version_of
from tests.state.make_fixtures import FIXTURES, STREAMS, next_forecasts
from tests.state.own_rules import OWN_RULES, other_learners

LATEST = FIXTURES / f"v{container.VERSION}"


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.state")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_a_state_of_any_version_goes_on_as_it_would_have(path):
    """If this fails, users' states no longer open. Add a migration; leave the fixtures alone."""
    expected = json.loads((path.parent / "expected.json").read_text(encoding="utf-8"))
    if path.parent.name == "v1" and path.stem in ("auto", "quantiles", "table", "pooled-table"):
        # They were saved by an earlier revision of auto, and are carried over. The last is a regret.
        changes = np.abs(np.divide(next_forecasts(path), expected[path.stem]) - 1)[:-1]
        assert changes.mean() < 0.01
    else:
        np.testing.assert_allclose(next_forecasts(path), expected[path.stem], rtol=1e-9)


def test_learners_fields_are_saved_under_the_formats_names():
    """If this fails after a class was renamed or moved, change its key in `SAVED_NAMES`."""
    learners = other_learners()
    for listing in FIXTURES.glob("*/fields.json"):
        pinned = json.loads(listing.read_text(encoding="utf-8"))
        for name, paths in pinned.items():
            learner = learners[name]
            own = saved_fields(learner.game)
            gone = {"kernel.epoch.summed": np.zeros(2), "kernel.epoch.totals.loss": np.zeros(())}
            saved = {path: (own | gone)[path] for path in paths}
            assert migrated(learner, saved).keys() == own.keys(), name


def test_the_format_has_its_own_name_for_every_field_that_is_saved():
    """If this fails, add the lines that it shows to `SAVED_NAMES`."""
    kinds = set()
    kernels = [ew.Combiner(**options).model.groups for options in STREAMS.values()]
    for learner in (*other_learners().values(), *(make(3) for make in OWN_RULES.values())):
        held = getattr(learner, "learners", [learner])
        kernels += [each.game for each in held]
    for kernel in kernels:
        list(state_of(kernel, label=lambda owner, name: kinds.add(type(owner)) or name))
    ours = [kind for kind in kinds if table_key(kind)]
    lines = {table_key(kind): " ".join(state_fields(kind)) for kind in ours}
    assert len(lines) == len(set(ours) - {PolyBlend}) > 100
    assert {key: line for key, line in lines.items() if line and key not in SAVED_NAMES} == {}


def test_renaming_a_kernels_fields_changes_no_saved_name():
    blend = ew.Combiner("squint").model.groups.members.rule
    renamed = namedtuple(
        "Blend", [f"new_{name}" for name in Blend._fields], module=Blend.__module__
    )
    renamed.__annotations__ = {f"new_{name}": kind for name, kind in Blend.__annotations__.items()}
    assert list(saved_fields(renamed(*blend))) == list(saved_fields(blend))


@pytest.mark.parametrize("name", ["odd-calls", "squint", "bayes"])
def test_a_version_1_combiner_is_whole_when_saved_again(name, tmp_path):
    old, new = FIXTURES / "v1" / f"{name}.state", tmp_path / f"{name}.state"
    ew.Combiner.load(old).save(new)
    with container.reading(old, "combiner") as before, container.reading(new, "combiner") as after:
        assert (before.pop("version"), after["version"]) == (1, container.VERSION)
        for part in ("model", "pending"):
            was = before.pop(part)
            np.testing.assert_equal({key: after[part][key] for key in was}, was)
        assert before == {key: after[key] for key in before}
    assert next_forecasts(new) == next_forecasts(old)


def test_every_rule_has_a_fixture_of_the_latest_version():
    assert set(RULES) <= {path.stem for path in LATEST.glob("*.state")}


def copied(name, tmp_path):
    return shutil.copy(max(FIXTURES.glob(f"*/{name}.state")), tmp_path / f"{name}.state")


@pytest.mark.parametrize("change", ["renamed", "absent", "extra"])
def test_a_field_that_differs_is_refused(change, tmp_path):
    path = copied("squint", tmp_path)
    document, data = unpacked(path.read_bytes())
    fields = document["model"]["fields"]
    document["model"]["fields"] = {
        "renamed": {name.replace("rule.drift", "rule.old"): v for name, v in fields.items()},
        "absent": {name: v for name, v in fields.items() if name != "rule.drift"},
        "extra": fields | {"rule.old": 0},
    }[change]
    path.write_bytes(packed(document, data, version_of(path.read_bytes())))
    with pytest.raises(ew.InputError, match=r"the field 'rule\.(drift|old)'"):
        ew.Combiner.load(path)


def test_every_integer_field_is_one_that_the_loader_checks():
    """Compiled code would follow a bad index: add a new one to `state/kernels.py`, and here."""
    for rule in set(RULES) - {"bayes"}:
        fields = saved_fields(ew.Combiner(rule).model.groups).items()
        indices = {path.split(".")[-1] for path, piece in fields if piece.dtype != np.float64}
        assert indices <= {"listed"}


@pytest.mark.parametrize("name", ["auto", "table"])
def test_a_scratched_file_is_refused_and_left_alone(name, tmp_path):
    path, rng = copied(name, tmp_path), np.random.default_rng(0)
    whole = path.read_bytes()
    for _ in range(100):
        path.write_bytes(damaged := scratched(whole, rng))
        with pytest.raises(ew.InputError, match="left alone"):
            next_forecasts(path)
        assert path.read_bytes() == damaged


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize(
    "name", ["auto", "quantiles", "own-rule", "odd-calls", "pool", "bounds", "pooled-table"]
)
def test_a_forged_file_gives_a_result_or_a_refusal(name, tmp_path):
    path, rng, results = copied(name, tmp_path), np.random.default_rng(1), 0
    whole = path.read_bytes()
    for _ in range(40):
        path.write_bytes(forged(whole, rng))
        results += goes_on(path)
    assert 0 < results < 35


@pytest.mark.parametrize("count", ["groups", "series", "horizons"])
def test_a_size_is_not_believed_until_the_file_bears_it_out(count, tmp_path):
    path = copied("auto", tmp_path)
    document, data = unpacked(path.read_bytes())
    document["model"][count] = 10**12
    path.write_bytes(packed(document, data, version_of(path.read_bytes())))
    with pytest.raises(ew.InputError, match="a count is wrong"):
        ew.Combiner.load(path)


def test_a_newer_file_is_neither_read_nor_replaced(tmp_path):
    path = copied("squint", tmp_path)
    path.write_bytes(newer := packed(*unpacked(path.read_bytes()), container.VERSION + 1))
    for attempt in (ew.Combiner.load, ew.Combiner().save):
        with pytest.raises(ew.InputError, match="Upgrade expweights"):
            attempt(path)
    assert path.read_bytes() == newer


def test_a_file_of_another_kind_is_named_for_what_it_is(tmp_path):
    (tmp_path / "load.csv").write_text("time,y\n")
    for path, message in [
        (tmp_path / "load.csv", "no saved state"),
        (tmp_path / "absent.state", "could not be read"),
        (tmp_path, "not a file"),
        (FIXTURES / "v1/table.state", "is for --state"),
    ]:
        with pytest.raises(ew.InputError, match=message):
            ew.Combiner.load(path)


def test_a_full_disk_leaves_the_old_state(tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    path = copied("squint", tmp_path)
    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(ew.InputError, match="No space left"):
        ew.Combiner().save(path)
    assert (list(tmp_path.iterdir()), path.read_bytes()) == ([path], before)


def test_writers_take_turns(tmp_path):
    path = tmp_path / "count"
    path.write_text("0")

    def add():
        for _ in range(10):
            with files.locked(path):
                count = int(path.read_text())
                with files.replacing(path) as file:
                    file.write(b"%d" % (count + 1))

    threads = [threading.Thread(target=add) for _ in range(4)]
    for step in ("start", "join"):
        for thread in threads:
            getattr(thread, step)()
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "40")


def test_a_writer_that_has_waited_too_long_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LOCK_SECONDS", 0.05)
    with files.locked(tmp_path / "live"), pytest.raises(ew.InputError, match="another run"):
        ew.Combiner().save(tmp_path / "live")


def test_a_document_tells_the_version_that_it_was_written_in(tmp_path):
    ew.Combiner("squint").save(tmp_path / "new")
    for path, version in ((FIXTURES / "v1/squint.state", 1), (tmp_path / "new", container.VERSION)):
        for source in (path, path.read_bytes()):
            with container.reading(source, "combiner") as document:
                assert document["version"] == version
