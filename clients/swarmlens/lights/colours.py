"""This module keeps a documented name working. The code is in `swarmlens.watch`."""

from swarmlens.watch.colours import MASK_COLOURS as MASK_COLOURS
