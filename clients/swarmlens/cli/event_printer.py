"""Prints what `swarmlens run` has to say. A reader that stalls holds up nothing else."""

import json
import logging
import sys
from contextlib import suppress

from swarmlens.cli.frame_printer import copy_of
from swarmlens.system.text import printable
from swarmlens.watch import Output, Outputs
from swarmlens.watch.events import Event
from swarmlens.watch.unattended.outputs import EventOutput


class EventPrinter(EventOutput):
    def __init__(self, as_json: bool) -> None:
        super().__init__("stdout")
        self._as_json, self._out = as_json, copy_of(sys.stdout)

    def tell(self, event: Event) -> None:
        try:
            print(json.dumps(event.as_json()) if self._as_json else event.as_text(), file=self._out)
        except BrokenPipeError:  # A pipeline ends with its reader.
            raise
        except OSError as error:
            self.undelivered += 1
            self.fails(str(error))

    def close(self) -> None:
        with suppress(OSError):
            self._out.close()


class Notices(logging.Handler):
    """Sends what the cameras and outputs log to standard error, for a `with` block."""

    def __enter__(self) -> None:
        self._outputs = Outputs(_NoticePrinter())
        logger = logging.getLogger("swarmlens")
        logger.setLevel(logging.INFO)
        logger.addHandler(self)

    def __exit__(self, *_: object) -> None:
        self._outputs.__exit__()

    def emit(self, record: logging.LogRecord) -> None:
        self._outputs.send(record.getMessage(), live=True)


class _NoticePrinter(Output):
    most_waiting = 1000

    def __init__(self) -> None:
        self._out = copy_of(sys.stderr)

    def trouble(self, reason: str) -> None:
        with suppress(OSError):  # A closed log must not end the cameras.
            print(printable(reason), file=self._out)
