import numpy as np

from fixtures import flight
from rsedge.geo.pose import Camera
from rsedge.imaging.frames import Frame
from rsedge.telemetry import open_poses


def worst_error_m(results, frames=41):
    errors = [flight.errors_m(result.detections.lat_lon) for result in results]
    assert len(errors) == frames and min(map(len, errors)) >= 5
    return np.concatenate(errors).max()


def frame_at(time, **more):
    return Frame(0, time, "a.mp4", 1, 1, np.zeros((1, 1, 3), np.uint8), **more)


def fields_of(path, time, **camera):
    return open_poses(path, Camera(**camera)).fields_at(frame_at(time))


def pointing_error(fields, time, mount=None):
    """In degrees."""
    turn = flight.rotation(fields["yaw"], fields["pitch"], fields["roll"]).T @ flight.camera_matrix(time, mount)
    return np.degrees(np.arccos(np.clip((np.trace(turn) - 1) / 2, -1, 1)))
