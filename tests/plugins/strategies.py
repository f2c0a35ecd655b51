"""Scenes and rules for property tests.

Boxes and scores come from a seed, so that no two values are all but equal: there, rounding decides, and single and
double precision may rightly differ. Ties have cases of their own.
"""

from hypothesis import strategies as st

from fixtures.candidates import crowd
from rsedge.structures.suppression import Suppression

rules = st.builds(
    Suppression,
    min_score=st.sampled_from([1e-6, 0.001, 0.25, 0.6]),
    method=st.sampled_from(["soft", "soft", "hard"]),
    overlap=st.sampled_from(["siou", "iou"]),
    sigma=st.floats(0.05, 2),
    threshold=st.floats(0, 0.9),
)


def crowds(most):
    return st.builds(
        crowd,
        st.integers(0, most),
        st.integers(0, 2**32),
        per_object=st.integers(1, 30),
        classes=st.integers(1, 3),
        sides=st.sampled_from([(4, 8), (12, 40), (4, 4000)]),
        spacing=st.sampled_from([5, 20, 100]),
        scores=st.just((0, 1)),
    )
