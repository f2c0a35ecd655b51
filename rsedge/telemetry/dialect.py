"""MAVLink's messages. Only pymavlink's generated module is imported, which is under the MIT licence."""

from rsedge.errors import needs_extra

with needs_extra("mavlink", "Reading an autopilot's messages"):
    from pymavlink.dialects.v20 import ardupilotmega as mavlink  # the common messages, and MOUNT_STATUS

__all__ = ["mavlink"]
