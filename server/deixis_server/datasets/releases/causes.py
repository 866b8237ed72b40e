"""The causes that a release may state. The hub's own sentences could name devices and people."""

OTHER = "other"
CAUSES = {
    # Causes of missing samples.
    "not_started": "The stream had not begun.",
    "not_recorded": "The lab meant to record this stream, but nothing of it came.",
    "ended": "The stream had ended.",
    "device_silent": "The device sent nothing.",
    "frames_lost": "The device's frames were lost.",
    "malformed_packet": "The device's data could not be read.",
    "unplugged": "The device was unplugged.",
    "overflow": "The sound card dropped samples.",
    "stall": "The sound card had stopped.",
    "app_paused": "The VR application was paused, or the headset was off.",
    "driver_failed": "The capture program could not read the device.",
    "agent_overrun": "The capture program could not keep up.",
    "spool_full": "The capture PC had no space for the samples.",
    "agent_restart": "The capture program was not running.",
    "clock_break": "The capture PC was asleep.",
    "agent_lost": "Nothing came from the capture PC.",
    "undelivered": "The capture PC lost the samples before they were stored.",
    "refused": "The samples could not be decoded.",
    "damaged": "The stored samples were damaged.",
    # Causes of unfit samples.
    "not_tracked": "The eyes, head or body were not tracked.",
    "frozen": "The device repeated the same values.",
    "frozen_fingers": "The glove repeated the same values.",
    "no_calibration": "The headset was not calibrated to the motion capture.",
    "calibration_off": "The headset had slipped or was recentred, so its calibration was off.",
    "error_large": "The times of the samples may be far off.",
    "error_unknown": "Nothing bounds the error of the samples' times.",
    # Causes of missing rays and views.
    "no_room": "No room was loaded.",
    "not_placed": "Nothing ties the person's headset or body to the room.",
    "no_head": "No headset or skeleton of the speaker was recorded.",
    "boxes": "The referent, or most of the view, could only be drawn as boxes.",
    OTHER: "A lab's own capture program gave the cause.",
}


def listed(cause: str) -> str:
    return cause if cause in CAUSES else OTHER
