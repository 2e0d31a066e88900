import pathlib
import tempfile

import pytest

from torture.campaign import use_tmpfs

use_tmpfs()


@pytest.fixture
def scratch():
    with tempfile.TemporaryDirectory() as directory:
        yield pathlib.Path(directory)
