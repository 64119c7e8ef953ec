"""Runs Home Assistant's core with its MQTT integration, and prints each state of its sensors.

`home_assistant.py` starts this in Home Assistant's own environment, with a folder and the broker's
port.
"""

import asyncio
import json
import sys

from homeassistant import bootstrap, config_entries, loader
from homeassistant.const import EVENT_STATE_CHANGED, __version__
from homeassistant.core import Event, HomeAssistant, callback


@callback
def show(event: Event) -> None:
    if state := event.data["new_state"]:
        print(json.dumps([state.entity_id, state.state]), flush=True)


async def main(folder: str, broker_port: str) -> None:
    hass = HomeAssistant(folder)
    hass.config.skip_pip = True
    loader.async_setup(hass)
    hass.config_entries = config_entries.ConfigEntries(hass, {})
    await bootstrap.async_load_base_functionality(hass)
    # Only its web pages need these two. Without them it listens on no port.
    hass.config.components.add("http")
    hass.config.components.add("file_upload")
    hass.bus.async_listen(EVENT_STATE_CHANGED, show)
    await hass.config_entries.async_add(
        config_entries.ConfigEntry(
            domain="mqtt",
            title="broker",
            data={"broker": "127.0.0.1", "port": int(broker_port)},
            options={},
            source="user",
            version=1,
            minor_version=1,
            unique_id=None,
            discovery_keys={},
            subentries_data=None,
        )
    )
    await hass.async_start()
    print(json.dumps(["version", __version__]), flush=True)
    await asyncio.Event().wait()


asyncio.run(main(*sys.argv[1:]))
