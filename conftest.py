from importlib.util import find_spec

# An adapter's doctests need its framework, which is an optional extra.
collect_ignore = [
    f"src/expweights/integrations/{framework}.py"
    for framework in ("river", "sklearn", "sktime")
    if find_spec(framework) is None
]
