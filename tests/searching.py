"""Ways to start, follow and inspect searches on a real server."""

from contextlib import suppress

import psutil

from samples import TINY, TINY_SPACE
from swarmlens import SearchSpec

ENDLESS = TINY | {"epochs": "10000", "batch_size": "1"}
# Heads on a frozen network need no TensorFlow, so their searches are the quickest.
FROZEN = {"networks": "mobilenetv3-small@64", "stop_when_perfect": "false"}


def start(client, data, settings=TINY, **fields):
    fields = {"trials": 6, "space": TINY_SPACE} | fields
    spec = SearchSpec(client.upload_dataset(data).name, settings=settings, **fields)
    return client.create_search(spec).name


def start_frozen(client, data, settings=FROZEN, **fields):
    return start(client, data, settings, **{"space": "pretrained", "method": "pso"} | fields)


def until(client, name, condition):
    return next(search for search in client.watch(name) if condition(search))


def outcomes(client, name):
    return [(t.point, t.validation_accuracy, t.validation_loss) for t in client.list_trials(name)]


def workers_of(server):
    return [w for child in psutil.Process(server.process.pid).children() for w in child.children()]


def is_gone(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() == psutil.STATUS_ZOMBIE
    return True


def is_busy(process):
    with suppress(psutil.NoSuchProcess):
        return process.cpu_percent(0.2) > 20
    return False
