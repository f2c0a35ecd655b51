"""Subtitles, photographs and frames for tests, and a calculation of positions that shares nothing with rsedge's."""

from datetime import datetime, timedelta

import numpy as np
import PIL.Image
import pyproj
from PIL.ExifTags import GPS, IFD, Base
from PIL.PngImagePlugin import PngInfo
from scipy.spatial.transform import Rotation

from rsedge.imaging.frames import Frame
from rsedge.structures.detections import Detections
from rsedge.survey.surveyor import measured

WGS84 = pyproj.Geod(ellps="WGS84")
HOVER = {"lat": -34.5, "lon": -58.25, "height": 80.0, "yaw": 110.0, "pitch": -45.0, "roll": 0.0}

# Each dialect's entry, and the fields that it holds.
DIALECTS = {
    "no position": ('{timecode}\n<font size="36">FrameCnt : 1\n{clock},265,847\n[iso : 100] </font>', ""),
    "bracketed": (
        '{timecode}\n<font size="36">SrtCnt : 1, DiffTime : 33ms\n{clock},774,808\n[focal_len : 240] '
        "[latitude: {lat:.6f}] [longitude: {lon:.6f}] [altitude: 117.000000] </font>",
        "lat lon",
    ),
    "no timecodes": ("{clock},393,525\n[latitude : {lat:.6f}] [longtitude : {lon:.6f}] [iso : 100]", "lat lon"),
    "bare gps": ("{timecode}\n{clock}\nGPS({lat:.6f},{lon:.6f},0.0M) BAROMETER:{height:.2f}M", "lat lon height"),
    "home": (
        "{timecode}\nHOME(12.5,41.9) {clock}\nGPS({lon:.6f},{lat:.6f},16) BAROMETER:{height:.2f}\nISO:100 EV: Fnum:2.2",
        "lat lon height",
    ),
    "range": (
        "{timecode}\nF/2.8, SS 30.15, GPS ({lon:.6f}, {lat:.6f}, 17), D 221.21m, H {height:.2f}m, H.S n/a, V.S n/a ",
        "lat lon height",
    ),
    "gimbal": (
        "{timecode}\nF/5.6, GPS ({lon:.6f}, {lat:.6f}, 15), HOME (12.5, 41.9, -57.98m), D 698.70m, H {height:.2f}m, "
        "H.S 3.00m/s, F.PRY (2.7°, -7.0°, 10.1°), G.PRY ({pitch:.1f}°, {roll:.1f}°, {yaw:.1f}°)",
        "lat lon height yaw pitch roll heading",
    ),
    "bracketed gimbal": (
        "{timecode}\n[latitude: {lat:.6f}] [longitude: {lon:.6f}] [rel_alt: {height:.2f} abs_alt: 932.860] "
        "[gb_yaw: {yaw:.1f} gb_pitch: {pitch:.1f} gb_roll: {roll:.1f}]",
        "lat lon height yaw pitch roll altitude",
    ),
}
CONSTANTS = {"heading": 10.1, "altitude": 932.86}  # what the dialects above always write


def subtitles(dialect, poses):
    """An entry a second. A pose of None leaves its entry out."""
    entries = []
    for second, pose in enumerate(poses):
        start = datetime(2024, 2, 29, 23, 59, 59) + timedelta(seconds=second)
        timecode = f"00:00:{second:02},000 --> 00:00:{second + 1:02},000"
        if pose is not None:
            entry = DIALECTS[dialect][0].format(timecode=timecode, clock=f"{start:%Y.%m.%d %H:%M:%S}", **pose)
            entries.append(f"{second + 1}\n{entry}\n")
    return "\n".join(entries)


def write_subtitles(path, dialect, poses):
    path.write_text(subtitles(dialect, poses), encoding="utf-8")
    return path


def write_photo(path, image, pose, *, details=None, tags=None, gps=None, xmp="", as_elements=False, **more_dji_tags):
    """A picture with the tags that DJI writes for those fields that `pose` has. Its lens is 24 mm unless said."""
    exif = PIL.Image.Exif()
    exif.update(tags or {})
    exif[IFD.Exif] = {Base.FocalLengthIn35mmFilm: 24} if details is None else details
    exif[IFD.GPSInfo] = {
        GPS.GPSLatitudeRef: "NS"[pose["lat"] < 0],
        GPS.GPSLatitude: _sexagesimal(pose["lat"]),
        GPS.GPSLongitudeRef: "EW"[pose["lon"] < 0],
        GPS.GPSLongitude: _sexagesimal(pose["lon"]),
    } | (gps or {})
    names = {"height": "RelativeAltitude"} | {name: f"Gimbal{name.title()}Degree" for name in ("yaw", "pitch", "roll")}
    dji = {"AbsoluteAltitude": 900, "FlightYawDegree": 3} | more_dji_tags
    dji |= {tag: pose[name] for name, tag in names.items() if name in pose}
    form = "<drone-dji:{0}>{1}</drone-dji:{0}>" if as_elements else 'drone-dji:{0}="{1}"'
    values = (form.format(name, value if isinstance(value, str) else f"{value:+.6f}") for name, value in dji.items())
    packet = f"<rdf:Description {xmp} {' '.join(values)}/>"
    picture = PIL.Image.fromarray(image[..., ::-1])
    if path.suffix == ".tif":
        exif[Base.XMLPacket] = packet.encode()
        picture.save(path, exif=exif.tobytes())
    elif path.suffix == ".png":
        (text := PngInfo()).add_itxt("XML:com.adobe.xmp", packet)
        picture.save(path, exif=exif, pnginfo=text)
    elif path.suffix == ".webp":
        picture.save(path, exif=exif, xmp=packet.encode())
    else:
        content = b"http://ns.adobe.com/xap/1.0/\0" + packet.encode()
        segment = b"\xff\xe1" + (len(content) + 2).to_bytes(2, "big") + content
        picture.save(path, "JPEG", quality=95, subsampling=0, exif=exif, extra=segment)
    return path


def _sexagesimal(degrees):
    minutes, seconds = divmod(abs(degrees) * 3600, 60)
    return (*divmod(minutes, 60), round(seconds, 4))


def expected_lat_lon(point, hw, *, lat, lon, height, yaw, pitch, roll, fov):
    """By SciPy's rotations and PROJ's geodesics."""
    ray = [hw[1] / 2 / np.tan(np.radians(fov / 2)), point[0] - hw[1] / 2, point[1] - hw[0] / 2]
    north, east, down = Rotation.from_euler("ZYX", [yaw, pitch, roll], degrees=True).apply(ray)
    lon, lat, _ = WGS84.fwd(lon, lat, np.degrees(np.arctan2(east, north)), np.hypot(north, east) * height / down)
    return lat, lon


def metres_between(a, b):
    return WGS84.inv(float(a[1]), float(a[0]), float(b[1]), float(b[0]))[2]


def frame_of(source, *, time=0.0, hw=(300, 400), pixels=None, **options):
    pixels = np.zeros((*hw, 3), np.uint8) if pixels is None else pixels
    return Frame(round(time * 30), time, str(source), hw[1], hw[0], pixels, **options)


def positions(locator, frame, *points):
    view = locator.view(frame)
    return None if view is None else measured(centred_on(*points), view).lat_lon


def centred_on(*points):
    boxes = np.array([(x - 5, y - 5, x + 5, y + 5) for x, y in points], np.float32).reshape(-1, 4)
    return Detections(boxes, np.full(len(boxes), 0.9, np.float32), np.zeros(len(boxes), np.int32))
