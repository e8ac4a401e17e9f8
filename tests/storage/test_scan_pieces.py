import numpy as np
import pytest

from crm_merge.matching.scan_phases.part import objects
from crm_merge.storage import scan_pieces


@pytest.mark.parametrize("encrypted", [False, True])
def test_arrays_come_back_as_they_were(encrypted):
    arrays = {
        "bytes": np.arange(3, dtype=np.uint8),
        "texts": objects(["", "Zoë", "\ud800", "a\nb"]),
        "one empty text": objects([""]),
        "no texts": objects([]),
        "texts with the separator": objects(["a\0b", "c"]),
        "details": objects([None, ["tuple", "1", ""], "flat 2"]),
        "matrix": np.arange(6, dtype=np.int64).reshape(2, 3).T,
        "nothing": np.zeros((2, 0), np.uint64),
    }

    loaded = scan_pieces.load(scan_pieces.dump(arrays, encrypted), encrypted)

    assert {
        name: (values.dtype, values.shape, values.tolist()) for name, values in loaded.items()
    } == {name: (values.dtype, values.shape, values.tolist()) for name, values in arrays.items()}
