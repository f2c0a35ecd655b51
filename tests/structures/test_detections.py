import numpy as np
import pytest

from rsedge import Detections
from rsedge.outputs.records import _add_column
from rsedge.structures.detections import Column

FOUND = Detections(
    np.arange(12, dtype=np.float32).reshape(3, 4),
    np.array([0.75, 0.5, 0.25], np.float32),
    np.array([2, 0, 1], np.int32),
    truncated=True,
    track_ids=np.array([7, -1, 9]),
)


def test_iteration_gives_plain_values():
    rows = [(each.box, each.score, each.class_id, each.track_id, each.lat_lon) for each in FOUND]

    assert rows[0] == ([0, 1, 2, 3], 0.75, 2, 7, None)
    assert [row[3] for row in rows] == [7, -1, 9]
    assert list(Detections.empty()) == []


def test_a_number_picks_one_object():
    assert FOUND[-1] == FOUND[np.int64(2)] == list(FOUND)[2]
    with pytest.raises(IndexError):
        FOUND[3]


@pytest.mark.parametrize("which", [slice(0, None, 2), [0, 2], FOUND.class_ids > 0])
def test_a_slice_a_list_or_a_mask_picks_from_every_column(which):
    picked = FOUND[which]

    assert (picked.boxes[:, 0].tolist(), picked.track_ids.tolist()) == ([0, 8], [7, 9])
    assert picked.truncated and picked.lat_lon is None


@pytest.mark.parametrize(
    ("column", "values", "expected"),
    [
        (Column("a", "a", (), 1), [1.26, np.nan], {"a": 1.3}),
        (Column("a", "a", ("b", "c"), 1), [(1.26, 2), (1, np.nan)], {"a": [1.3, 2]}),
        (Column("a", None, ("b", "c"), 1), [(1.26, 2), (np.nan, np.nan)], {"b": 1.3, "c": 2}),
    ],
)
def test_a_column_is_recorded_where_it_is_known(column, values, expected):
    records = [{}, {}]

    _add_column(records, column, np.array(values))

    assert records == [expected, {}]
