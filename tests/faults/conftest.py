import sys

import pytest

from tests.faults.disks import NotPermittedError
from tests.faults.lab import Lab


@pytest.fixture
def open_lab(tmp_path):
    if sys.platform != "linux":
        pytest.skip("the faults are made with Linux's signals and namespaces")
    labs = []

    def open_one(store, forks=True, **options):
        try:
            labs.append(Lab(tmp_path, store, forks=forks, **options))
        except NotPermittedError as error:
            pytest.skip(str(error))
        return labs[-1]

    yield open_one
    for lab in labs:
        lab.close()
        print(lab.logs())
