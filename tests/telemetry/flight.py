"""A banking aircraft with a moving gimbal: its true motion, its pictures, and its telemetry in every form.

The geometry is in plain rotation matrices, apart from the quaternions under test.
"""

import math
import struct
from datetime import datetime, timezone

import av
import cv2
import numpy as np
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from tests.sources.clips import add_video, encode

LAT, LON, GROUND_M, HEIGHT_M, FOV = 47.3, 8.5, 412.0, 80.0, 60.0
METRES_PER_DEGREE = np.array([111_177.0, 75_628.0])  # north and east, at LAT
START = datetime(2026, 9, 21, 14, 13, 20, tzinfo=timezone.utc)
BOOT_S = 321.0  # the autopilot's clock at time 0
KLV_KEY = bytes.fromhex("060e2b34020b01010e01030101000000")


def rotation(yaw, pitch, roll):
    """From forward, right and down to north, east and down."""
    (cy, sy), (cp, sp), (cr, sr) = ((math.cos(a), math.sin(a)) for a in np.radians([yaw, pitch, roll]))
    about_z, about_y = (
        np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]]),
        np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]]),
    )
    return about_z @ about_y @ np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])


def angles_of(matrix):
    yaw, roll = math.atan2(matrix[1, 0], matrix[0, 0]), math.atan2(matrix[2, 1], matrix[2, 2])
    return np.degrees([yaw, -math.asin(np.clip(matrix[2, 0], -1, 1)), roll]).tolist()


def quaternion(yaw, pitch, roll):
    vector = cv2.Rodrigues(rotation(yaw, pitch, roll))[0].ravel()
    angle = np.linalg.norm(vector)
    return [math.cos(angle / 2), *(vector * np.sinc(angle / 2 / math.pi) / 2)]


def north_east(time):
    return np.array([8 * time, 6 * math.sin(0.5 * time)])


def lat_lon(time):
    return ((LAT, LON) + north_east(time) / METRES_PER_DEGREE).tolist()


def body(time):
    """It turns through north, and banks by up to 25 degrees."""
    return 350 + 25 * math.sin(0.5 * time), 4 * math.sin(0.8 * time), 25 * math.sin(0.7 * time + 0.4)


def gimbal(time):
    return body(time)[0] + 20 + 15 * math.sin(0.6 * time), -75 + 9 * math.sin(0.7 * time), 2.0


def camera_matrix(time, mount=None):
    return rotation(*gimbal(time)) if mount is None else rotation(*body(time)) @ rotation(*mount)


def ground_to_pixels(time, hw, mount=None):
    """The homography from metres north and east."""
    north, east = north_east(time)
    to_camera = camera_matrix(time, mount).T @ [[1, 0, -north], [0, 1, -east], [0, 0, HEIGHT_M]]
    focal = hw[1] / 2 / math.tan(math.radians(FOV / 2))
    return np.array([[hw[1] / 2, focal, 0], [hw[0] / 2, 0, focal], [1, 0, 0]]) @ to_camera


MARKS = np.array([(north, east) for north in range(-30, 121, 20) for east in range(-50, 71, 20)], float)


def picture(time, hw=(180, 320), mount=None):
    """A red square on each of `MARKS` that is well inside it."""
    image = np.full((*hw, 3), 20, np.uint8)
    for x, y in cv2.perspectiveTransform(MARKS[None], ground_to_pixels(time, hw, mount))[0].round().astype(int):
        if 6 < x < hw[1] - 6 and 6 < y < hw[0] - 6:
            image[y - 4 : y + 4, x - 4 : x + 4, 2] = 255
    return image


def errors_m(positions, truth=MARKS):
    """From each position to the nearest true one."""
    metres = (np.reshape(positions, (-1, 2)) - (LAT, LON)) * METRES_PER_DEGREE
    return np.linalg.norm(metres[:, None] - truth, axis=2).min(axis=1)


def gimbal_status(stamp, yaw, pitch, roll, flags, device=0):
    q = quaternion(yaw, pitch, roll)
    return mavlink.MAVLink_gimbal_device_attitude_status_message(0, 0, stamp, flags, q, 0, 0, 0, 0, 0, 0, device)


def gimbal_message(time, form):
    """The component that sends it, and the message."""
    (yaw, pitch, roll), stamp = gimbal(time), round((BOOT_S + time) * 1000)
    from_nose = yaw - body(time)[0]
    return {
        "vehicle frame": lambda: (1, gimbal_status(stamp, from_nose, pitch, roll, 32 | 16)),  # locked, as ArduPilot's
        "earth frame": lambda: (1, gimbal_status(stamp, yaw, pitch, roll, 64)),
        "old, locked": lambda: (1, gimbal_status(stamp, yaw, pitch, roll, 16)),
        "old, following": lambda: (1, gimbal_status(stamp, from_nose, pitch, roll, 12)),
        "own clock": lambda: (154, gimbal_status(stamp - 300_000, from_nose, pitch, roll, 32)),
        "orientation": lambda: (1, mavlink.MAVLink_mount_orientation_message(stamp, roll, pitch, from_nose)),
        "absolute": lambda: (1, mavlink.MAVLink_mount_orientation_message(stamp, roll, pitch, math.nan, yaw)),
        "status": lambda: (
            1,
            mavlink.MAVLink_mount_status_message(0, 0, *(round(100 * a) for a in (pitch, roll, from_nose))),
        ),
    }[form]()


def packed(message, component=1, system=1, v1=False):
    return message.pack(mavlink.MAVLink(None, system, component), force_mavlink1=v1)


def messages_at(tick, form="vehicle frame", *, with_fov=True, system=1):
    """The packets of the twentieth of a second that starts at `tick`."""
    time = tick / 20
    stamp, (yaw, pitch, roll) = round((BOOT_S + time) * 1000), np.radians(body(time))
    sent = [(1, mavlink.MAVLink_attitude_message(stamp, roll, pitch, math.remainder(yaw, math.tau), 0, 0, 0))]
    if tick % 2 == 0:
        place = (
            *(round(1e7 * each) for each in lat_lon(time)),
            round(1000 * (GROUND_M + HEIGHT_M)),
            round(1000 * HEIGHT_M),
        )
        sent += [(1, mavlink.MAVLink_global_position_int_message(stamp, *place, 0, 0, 0, 65535))]
        sent += [gimbal_message(time, form)] if form else []
    if tick % 20 == 0:
        sent += [(1, mavlink.MAVLink_heartbeat_message(1, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 0, 0, 4, 3))]
        sent += [(1, fov_status(stamp, FOV))] if with_fov else []
    return [packed(message, component, system) for component, message in sent]


def fov_status(stamp, fov):
    return mavlink.MAVLink_camera_fov_status_message(stamp, *[2**31 - 1] * 6, [1, 0, 0, 0], fov, math.nan)


def write_tlog(path, seconds, more=lambda tick: [], *, ticks=None, clock_error_s=0.0, **options):
    """The messages arrive in bursts, a quarter of a second apart."""
    with path.open("wb") as file:
        for tick in ticks or range(-20, 20 * seconds + 20):
            arrival = START.timestamp() + clock_error_s + math.ceil(tick / 5) / 4
            for packet in (*messages_at(tick, **options), *more(tick)):
                file.write(struct.pack(">Q", round(arrival * 1e6)) + packet)
    return path


def klv_items(time):
    def unsigned(value, low, high, size):
        return round((value - low) / (high - low) * (256**size - 1)).to_bytes(size, "big")

    def signed(value, limit, size):
        return round(value / limit * (256**size // 2 - 1)).to_bytes(size, "big", signed=True)

    (lat, lon), (yaw, pitch, roll) = lat_lon(time), body(time)
    azimuth, elevation, twist = angles_of(rotation(yaw, pitch, roll).T @ camera_matrix(time))
    return {
        2: round((START.timestamp() + time) * 1e6).to_bytes(8, "big"),
        **{5: unsigned(yaw % 360, 0, 360, 2), 6: signed(pitch, 20, 2), 7: signed(roll, 50, 2)},
        **{13: signed(lat, 90, 4), 14: signed(lon, 180, 4), 15: unsigned(GROUND_M + HEIGHT_M, -900, 19000, 2)},
        **{16: unsigned(FOV, 0, 180, 2), 18: unsigned(azimuth % 360, 0, 360, 4), 19: signed(elevation, 180, 4)},
        **{20: unsigned(twist % 360, 0, 360, 4), 25: unsigned(GROUND_M, -900, 19000, 2), 65: b"\x11"},
    }


def local_set(items):
    body = b"".join(bytes([tag, len(value)]) + value for tag, value in items.items()) + b"\x01\x02"
    packet = KLV_KEY + b"\x81" + bytes([len(body) + 2]) + body
    return packet + (sum(byte << 8 * (1 - n % 2) for n, byte in enumerate(packet)) % 65536).to_bytes(2, "big")


def klv_packet(stream, milliseconds):
    packet = av.Packet(local_set(klv_items(milliseconds / 1000)))
    packet.stream, packet.time_base = stream, stream.time_base
    packet.pts = packet.dts = round(milliseconds / 1000 / stream.time_base)
    return packet


def write_video(path, seconds, render=picture, *, fps=10, klv_every=0):
    with av.open(str(path), "w") as container:
        video = add_video(container, render(0).shape[:2], rate=fps, options={"preset": "ultrafast", "g": str(fps)})
        klv = container.add_data_stream("klv") if klv_every else None
        container.start_encoding()
        for number in range(seconds * fps + 1):
            milliseconds = round(1000 * number / fps)
            if klv and number % klv_every == 0:
                container.mux(klv_packet(klv, milliseconds))
            container.mux(encode(video, render(milliseconds / 1000), milliseconds))
        container.mux(video.encode(None))
    return path


def table(form, seconds):
    """Rows at 10 Hz. An app's log starts 7.3 s before the video."""
    rows = []
    for tick in range(0, 10 * seconds + 1) if form in ("plain", "utc") else range(-73, 10 * seconds + 30):
        time, milliseconds, recording = tick / 10, 100 * (tick + 73), int(0 <= tick <= 10 * seconds)
        moment = datetime.fromtimestamp(START.timestamp() + time, timezone.utc)
        (lat, lon), (yaw, pitch, roll), airframe = lat_lon(time), gimbal(time), body(time)
        if form == "airdata":
            row = {"time(millisecond)": milliseconds, "datetime(utc)": f"{moment:%Y-%m-%d %H:%M:%S}", "latitude": lat}
            row |= {"longitude": lon, "height_above_takeoff(feet)": HEIGHT_M / 0.3048}
            row |= {"height_above_ground_at_drone_location(feet)": "Available with a subscription"}
            row |= {"altitude_above_seaLevel(feet)": (GROUND_M + HEIGHT_M) / 0.3048, "isVideo": recording}
            row |= dict(zip((" compass_heading(degrees)", " pitch(degrees)", " roll(degrees)"), airframe, strict=True))
            row |= {"gimbal_heading(degrees)": yaw % 360, "gimbal_pitch(degrees)": pitch, "gimbal_roll(degrees)": roll}
        elif form == "litchi":
            row = {"latitude": lat, "longitude": lon, "altitude(m)": HEIGHT_M, "time(millisecond)": milliseconds}
            row |= {"datetime(utc)": f"{moment:%Y-%m-%d %H:%M:%S.%f}"[:-3], "isTakingVideo": recording}
            row |= dict(zip(("yaw(deg)", "pitch(deg)", "roll(deg)"), airframe, strict=True))
            raw = (round(10 * math.remainder(angle, 360)) for angle in (yaw, pitch, roll))
            row |= dict(zip(("gimbalYawRaw", "gimbalPitchRaw", "gimbalRollRaw"), raw, strict=True))
        else:
            row = {"time": moment.isoformat() if form == "utc" else time, "lat": lat, "lon": lon, "height": HEIGHT_M}
            row |= {"yaw": yaw, "pitch": pitch, "roll": roll}
        rows.append([round(value, 8) if isinstance(value, float) else value for value in row.values()])
    return "".join(",".join(map(str, cells)) + "\n" for cells in (row.keys(), *rows))
