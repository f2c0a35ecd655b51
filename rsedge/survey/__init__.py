"""A survey's answers: sizes, speeds, and counts in zones and across lines that stay on the ground."""

from rsedge.survey.layers import read_zones
from rsedge.survey.plan import Line, Survey, Zone

__all__ = ["Line", "Survey", "Zone", "read_zones"]
