"""Publishes states and events to an MQTT broker."""

import json
import queue
import ssl
import sys
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTMessageInfo
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode

from swarmlens.errors import InvalidInputError
from swarmlens.system.tls import checking_context
from swarmlens.watch.events import UNAVAILABLE, Event
from swarmlens.watch.unattended import settings
from swarmlens.watch.unattended.outputs import EventOutput, home_assistant
from swarmlens.watch.unattended.view import View

_ONLINE, _OFFLINE = "online", "offline"
_PORT, _TLS_PORT = 1883, 8883
# The broker sends the last will once it has heard nothing for one and a half times this.
_KEEPALIVE_SECONDS = 5
_SECONDS_TO_SAY_GOODBYE = 2


def tls_context(chosen: settings.Mqtt) -> ssl.SSLContext | None:
    if not chosen.tls:
        return None
    key = "ca_file"
    try:
        context = checking_context(chosen.ca_file)
        if chosen.certificate:
            key = "certificate"
            context.load_cert_chain(chosen.certificate, chosen.key, password="")
    except OSError:
        raise InvalidInputError(
            f"mqtt.{key}: it cannot be used: give a PEM file, and a key without a passphrase"
        ) from None
    return context


class Mqtt(EventOutput):
    """A connection has one last will, so each camera has its own.

    Cameras can then be spread over machines and files at will, as long as their names differ.
    """

    tick_seconds = 0.2

    def __init__(self, chosen: settings.Mqtt, views: Sequence[View]) -> None:
        super().__init__("mqtt")
        context = tls_context(chosen)
        self._links = {
            camera: _Link(self, chosen, context, list(its_views))
            for camera, its_views in groupby(views, lambda view: view.camera_name)
        }

    def tell(self, event: Event) -> None:
        self._links[event.camera].publish_states()  # Whoever hears an event finds its state there.
        self.undelivered += not self._links[event.camera].publish_event(event)

    def tick(self) -> None:
        for link in self._links.values():
            link.publish_states()

    def close(self) -> None:
        give_up = time.monotonic() + _SECONDS_TO_SAY_GOODBYE
        for goodbye in [link.say_goodbye() for link in self._links.values()]:
            with suppress(RuntimeError, ValueError):  # The broker is away.
                goodbye.wait_for_publish(max(0.0, give_up - time.monotonic()))
        for link in self._links.values():
            self.undelivered += link.close()


class _Link:
    """States are sent only while connected, so that an old one never arrives late. Events wait."""

    def __init__(
        self,
        output: Mqtt,
        chosen: settings.Mqtt,
        context: ssl.SSLContext | None,
        views: Sequence[View],
    ) -> None:
        self._output, self._chosen, self._views = output, chosen, views
        self._camera = views[0].camera_name
        self._topic = f"{chosen.topic}/{self._camera}"
        self._published: dict[View, str] = {}
        self._must_announce, self._next_repeat = True, 0.0
        self._unconfirmed: set[int] = set()
        # A confirmation can come before `publish` has returned the number that it is for.
        self._confirmed: queue.SimpleQueue[int] = queue.SimpleQueue()
        self._id = home_assistant.identifier(self._topic)
        self._client = client = Client(CallbackAPIVersion.VERSION2, self._id)
        if chosen.username:
            client.username_pw_set(chosen.username, chosen.password)
        if context:
            client.tls_set_context(context)
        client.will_set(f"{self._topic}/status", _OFFLINE, qos=1, retain=True)
        client.max_queued_messages_set(output.most_waiting)
        client.reconnect_delay_set(1, 1)
        client.on_connect, client.on_message = self._on_connect, self._on_message
        client.on_connect_fail, client.on_disconnect = self._on_connect_fail, self._on_disconnect
        client.on_publish = lambda _client, _data, number, *_: self._confirmed.put(number)
        port = chosen.port or (_TLS_PORT if context else _PORT)
        client.connect_async(chosen.host, port, _KEEPALIVE_SECONDS)
        client.loop_start()

    def publish_event(self, event: Event) -> bool:
        """Returns whether there was room for it."""
        topic = f"{self._topic}/{event.view}/event"
        message = self._client.publish(topic, json.dumps(event.as_json()), qos=1)
        if has_room := message.rc != MQTTErrorCode.MQTT_ERR_QUEUE_SIZE:
            self._unconfirmed.add(message.mid)
        return has_room

    def publish_states(self) -> None:
        self._take_confirmations()
        if not self._client.is_connected():
            return
        must_announce, self._must_announce = self._must_announce, False
        if must_announce or time.monotonic() > self._next_repeat:
            self._published = {}
            self._next_repeat = time.monotonic() + home_assistant.SECONDS_BETWEEN_REPEATS
        for view in self._views:
            if (state := view.state()) != self._published.get(view):
                self._published[view] = state
                # In this order, a view is never online with a state that is not current.
                if state == UNAVAILABLE:
                    self._retain(f"{self._topic}/{view.name}/status", _OFFLINE)
                self._retain(f"{self._topic}/{view.name}/state", state)
                if state != UNAVAILABLE:
                    self._retain(f"{self._topic}/{view.name}/status", _ONLINE)
        if must_announce:
            self._retain(f"{self._topic}/status", _ONLINE)
        if must_announce and self._chosen.discovery:
            device = home_assistant.device(self._camera, self._topic, (v.name for v in self._views))
            topic = f"{self._chosen.discovery_topic}/device/{self._id}/config"
            self._retain(topic, json.dumps(device))

    def say_goodbye(self) -> MQTTMessageInfo:
        self.publish_states()
        return self._client.publish(f"{self._topic}/status", _OFFLINE, qos=1, retain=True)

    def close(self) -> int:
        """Returns how many events the broker has not confirmed."""
        self._client.on_disconnect = None
        self._client.disconnect()
        self._take_confirmations()
        return len(self._unconfirmed)

    def _take_confirmations(self) -> None:
        while not self._confirmed.empty():
            self._unconfirmed.discard(self._confirmed.get())

    def _retain(self, topic: str, payload: str) -> None:
        self._client.publish(topic, payload, retain=True)

    def _on_connect(self, client: Client, _: Any, flags: Any, reason: Any, properties: Any) -> None:
        if reason.is_failure:
            self._output.fails(f"the broker refuses: {reason}: check the username and password")
            return
        self._output.works()
        self._must_announce = True
        if self._chosen.discovery:
            client.subscribe(f"{self._chosen.discovery_topic}/status")

    def _on_message(self, client: Client, _: Any, message: MQTTMessage) -> None:
        """Home Assistant says when it has started."""
        self._must_announce = self._must_announce or message.payload == _ONLINE.encode()

    def _on_connect_fail(self, *_: Any) -> None:
        cause = getattr(sys.exception(), "strerror", None) or "it does not answer"
        self._output.fails(f"no connection to {self._chosen.host}: {cause}")

    def _on_disconnect(self, *_: Any) -> None:
        self._output.fails("the connection to the broker has ended")
