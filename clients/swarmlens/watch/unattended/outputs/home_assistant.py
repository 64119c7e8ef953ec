"""Describes a camera to Home Assistant, as a device with a sensor for each view."""

import hashlib
from collections.abc import Iterable
from importlib.metadata import version
from typing import Any

# A broker that restarts while this program is dead sends no last will. So states are repeated, and
# Home Assistant gives up one that is not.
SECONDS_BETWEEN_REPEATS = 20
_SECONDS_UNTIL_EXPIRED = 3 * SECONDS_BETWEEN_REPEATS


def identifier(topic: str) -> str:
    """Home Assistant and brokers take only a few characters in one, and a name may have any."""
    return f"swarmlens{hashlib.sha256(topic.encode()).hexdigest()[:14]}"


def device(camera: str, topic: str, views: Iterable[str]) -> dict[str, Any]:
    return {
        "device": {"identifiers": [identifier(topic)], "name": camera, "model": "swarmlens camera"},
        "origin": {"name": "swarmlens", "sw_version": version("swarmlens")},
        "components": {
            identifier(f"{topic}/{view}"): {
                "platform": "sensor",
                "unique_id": identifier(f"{topic}/{view}"),
                "name": None if view == camera else view,  # None gives it the device's name.
                "icon": "mdi:cctv",
                "state_topic": f"{topic}/{view}/state",
                "availability": [{"topic": f"{one}/status"} for one in (topic, f"{topic}/{view}")],
                "availability_mode": "all",
                "expire_after": _SECONDS_UNTIL_EXPIRED,
            }
            for view in views
        },
    }
