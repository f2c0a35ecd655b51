"""Writing the TIFF files that tests read."""

import warnings

import numpy as np
import rasterio

UTM_31N = {"crs": "EPSG:32631", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 5_700_000)}


def create_tiff(path, hw, count=3, dtype="uint8", **profile):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
        return rasterio.open(path, "w", driver="GTiff", height=hw[0], width=hw[1], count=count, dtype=dtype, **profile)


def write_tiff(path, array, **profile):
    """Write an (H, W) or (H, W, bands) array."""
    planes = np.atleast_3d(array).transpose(2, 0, 1)
    with create_tiff(path, planes.shape[1:], len(planes), planes.dtype, **profile) as file:
        file.write(planes)
    return path
