"""From a GeoTIFF's pixels to WGS 84."""

import numpy as np
from numpy.typing import NDArray

from rsedge.errors import InputError, needs_extra
from rsedge.imaging.raster import GeoTiff


def raster_lat_lon(raster: GeoTiff, points_xy: NDArray[np.float64]) -> NDArray[np.float64]:
    """Where (N, 2) points of a georeferenced raster are. NaN for those that its projection puts off the Earth."""
    with needs_extra("geo", f"Locating objects in {raster.path}"):
        import pyproj
    pyproj.network.set_network_enabled(False)  # conda turns it on, and PROJ would then fetch datum grids
    try:
        to_wgs84 = pyproj.Transformer.from_crs(raster.crs_wkt, "EPSG:4326", always_xy=True, allow_ballpark=False)
    except pyproj.exceptions.ProjError as error:
        raise InputError(
            "The TIFF's coordinate system has no known tie to WGS 84. Assign it one with gdal_translate -a_srs."
        ) from error
    x0, x_per_column, x_per_row, y0, y_per_column, y_per_row = raster.transform
    columns, rows = points_xy.T
    lon, lat = to_wgs84.transform(
        (x0 + columns * x_per_column + rows * x_per_row).tolist(),
        (y0 + columns * y_per_column + rows * y_per_row).tolist(),
    )
    lat_lon = np.column_stack([lat, lon])
    lat_lon[~(np.abs(lat_lon) <= (90, 540)).all(axis=1)] = np.nan
    lat_lon[:, 1] -= 360 * np.round(lat_lon[:, 1] / 360)
    return lat_lon
