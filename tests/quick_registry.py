"""A plug-in that makes an inference server notice its files sooner. `HURRIED` loads it."""

import os
from pathlib import Path

from swarmlens_inference import registry

HURRIED = os.environ | {
    "SWARMLENS_PLUGINS": __name__,
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), os.environ.get("PYTHONPATH", ".")]),
}

registry._SECONDS_BETWEEN_LOOKS, registry._SECONDS_UNTIL_GONE = 0.1, 0.3
