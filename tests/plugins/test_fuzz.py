"""A short fuzz of the C interface under AddressSanitizer and UndefinedBehaviorSanitizer."""

import numpy as np
import pytest

from fixtures.candidates import chain, crowd, pile
from rsedge.ops.nms import apply_nms
from tests.plugins import fuzz, jobs
from tests.plugins.cases import assert_identical, unscaled


def test_nms_gives_an_error_or_the_same_bytes_on_both(asan):
    problems = asan.run(fuzz.nms_jobs, seed=0, count=120)

    assert problems.count(None) > 50
    assert len(set(problems)) > 6


def test_the_letterbox_stays_inside_its_buffers(asan):
    means = asan.run(fuzz.letterboxes, seed=0, count=40)

    assert len(set(np.round(means, 4))) > 20  # most were not just padding


@pytest.mark.parametrize("candidates", [crowd(4097), pile(257), chain(256)], ids=["crowd", "pile", "chain"])
def test_an_unoptimised_cpu_build_gives_the_same_bits(asan, candidates):
    case = unscaled(candidates, min_score=0.001, max_detections=5000)

    assert_identical(asan.run(jobs.nms_on_cpu, *case), apply_nms(*case))
