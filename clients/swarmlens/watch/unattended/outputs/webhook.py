"""Posts each event as JSON, in order, and tries again while the receiver is down."""

import base64
import json
import time
import urllib.request
from http import HTTPStatus
from http.client import HTTPException
from urllib.error import HTTPError, URLError

from swarmlens.system.tls import checking_context
from swarmlens.watch.events import Event
from swarmlens.watch.sources.web import split_login
from swarmlens.watch.unattended import settings
from swarmlens.watch.unattended.outputs import EventOutput

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.5, 30
# An event that the receiver chokes on must not hold up the others for ever.
_MOST_TRIES = 8
_WORTH_ANOTHER_TRY = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """A redirect would drop the event, and carry the headers' secrets to another host."""

    def redirect_request(self, *_: object) -> None:
        return None


def _new_opener() -> urllib.request.OpenerDirector:
    secure = urllib.request.HTTPSHandler(context=checking_context())
    return urllib.request.build_opener(secure, _NoRedirects)


class Webhook(EventOutput):
    def __init__(self, chosen: settings.Webhook, number: int) -> None:
        super().__init__(f"webhooks[{number}]")
        self._chosen = chosen
        self._url, login = split_login(chosen.url)
        self._headers = {"Content-Type": "application/json", "User-Agent": "swarmlens"}
        if login:
            token = base64.b64encode(":".join(login).encode()).decode()
            self._headers["Authorization"] = f"Basic {token}"
        self._headers |= chosen.headers
        self._opener = _new_opener()

    def tell(self, event: Event) -> None:
        if self._chosen.cameras and event.camera not in self._chosen.cameras:
            return
        body = json.dumps(event.as_json()).encode()
        tries, pause = 0, _FIRST_PAUSE_SECONDS
        while True:
            try:
                request = urllib.request.Request(self._url, body, self._headers)
                self._opener.open(request, timeout=self._chosen.timeout).close()
                self.works()
                return
            except HTTPError as error:
                error.close()
                self.fails(f"the receiver answers with status {error.code}")
                is_passing = error.code >= 500 or error.code in _WORTH_ANOTHER_TRY
                tries += 1 if is_passing else _MOST_TRIES
            except (OSError, HTTPException, ValueError) as error:  # Their texts may quote the URL.
                cause = getattr(getattr(error, "reason", error), "strerror", None)
                self.fails(f"the receiver does not answer{f': {cause}' if cause else ''}")
                # This kind means that the event was never sent, so it waits as long as it takes.
                tries += not isinstance(error, URLError)
                self._opener = _new_opener()  # The trusted certificates may have been renewed.
            if tries >= _MOST_TRIES:
                self.undelivered += 1
                return
            time.sleep(pause)
            pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
