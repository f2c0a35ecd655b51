from dataclasses import replace

import numpy as np
import pytest

from rsedge.outputs.finds import Catalogue
from rsedge.outputs.new_finds import NewFinds
from rsedge.outputs.totals import Totals
from tests.outputs.results import result_with


@pytest.mark.parametrize(("class_ids", "distinct"), [([0, 1, 0], {"car": 2}), ([1, 0, 0], {"van": 1, "car": 1})])
def test_in_a_lone_picture_a_vehicle_with_boxes_of_two_classes_is_one_object(class_ids, distinct):
    result = result_with([(10, 10, 30, 20), (11, 10, 31, 20), (10, 19, 30, 29)], names=("car", "van"), still=True)
    result = replace(result, detections=replace(result.detections, class_ids=np.int32(class_ids)))
    totals = Totals()

    totals.add(result)

    assert totals.as_dict()["distinct"] == distinct
    assert [find.best["box"][:2] for find in Catalogue().update(result)] == [[10, 10], [10, 19]]
    assert [len(each.detections) for each in NewFinds().update(result)] == [2]
