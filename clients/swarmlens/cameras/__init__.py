"""This module keeps a documented name working. The code is in `swarmlens.watch`."""

from swarmlens.watch.sources import open_source as open_source
