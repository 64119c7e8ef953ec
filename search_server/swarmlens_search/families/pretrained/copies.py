"""Finds mirrored and cropped copies of a photo by their features."""

import numpy as np
from numpy.typing import NDArray

from swarmlens_core.model_file import INPUT
from swarmlens_core.pictures import Pixels, resize
from swarmlens_core.runtime import open_session
from swarmlens_search.families.backbones.catalogue import Network
from swarmlens_search.families.pretrained.graph import feature_graph
from swarmlens_search.families.pretrained.ridge import Standardised

NETWORK = Network("mobilenetv3-small", 128)
# The work grows with the square of the images.
MOST_IMAGES = 6000

# Two images are copies if they are this much nearer than either is to its 16th neighbour. On ten
# sets, the first joins 94% or more of the crops of ordinary photos, and 1 to 5% of other photos.
# The second joins only mirror images and the like.
NEARNESS, STRICT_NEARNESS = 0.58, 0.1
_NEIGHBOURS = 16


def nearness(images: Pixels, rows: NDArray[np.intp]) -> NDArray[np.float32]:
    """Gives a value for each pair of these rows, which is low for copies."""
    side, features = NETWORK.side, []
    session = open_session(feature_graph(NETWORK, side, ["covariance_16"]))
    for small in (resize(images[row], side, side) for row in rows):
        (both,) = session.run(None, {INPUT: np.array([small, small[:, ::-1]])})
        features.append(both.sum(axis=0))
    kernel = Standardised.of(np.array(features, np.float16)).kernel
    lengths = np.sqrt(np.diag(kernel)) + 1e-6
    distances = 1 - kernel / lengths / lengths[:, None]
    neighbour = min(_NEIGHBOURS, len(rows) // 2)
    usual = np.partition(distances, neighbour, axis=1)[:, neighbour] + 1e-3
    return np.asarray(distances / np.minimum.outer(usual, usual), np.float32)
