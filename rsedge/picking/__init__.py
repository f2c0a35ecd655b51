"""Choosing the frames that are most worth labelling, and writing them as a data set."""

from rsedge.picking.picker import Picked, pick_frames

__all__ = ["Picked", "pick_frames"]
