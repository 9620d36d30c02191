import os
from pathlib import Path

import pytest

# The problems are small and the tests fill the cores, so threads would only get in the way.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real tables named by EXPWEIGHTS_DATA. They are not ours to distribute."""
    folder = os.environ.get("EXPWEIGHTS_DATA")
    if not folder:
        pytest.skip("set EXPWEIGHTS_DATA to a folder of real tables")
    return Path(folder)
