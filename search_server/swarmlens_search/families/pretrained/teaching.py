"""Fits a head on frozen networks, to teach a smaller network."""

from swarmlens_core.pictures import Pixels
from swarmlens_search.families.family import Family
from swarmlens_search.families.pretrained.fitting import Fitter
from swarmlens_search.families.pretrained.graph import classifier_graph
from swarmlens_search.families.pretrained.space import PretrainedSpace
from swarmlens_search.families.worker_jobs import TrainingData

_MOST_IMAGES = 2000


def frozen_teacher(body: str, data: TrainingData, images: Pixels) -> bytes:
    """It is not searched for, so it knows nothing but the training images."""
    fitter, side = (
        Fitter(data, data.train.evenly(_MOST_IMAGES), images, Family.cache),
        len(images[0]),
    )
    space = PretrainedSpace(PretrainedSpace.Settings(networks=body, input_side=side))
    teacher = space.decode(space.even_points()[0])
    return classifier_graph(teacher.networks, side, fitter.head(fitter.fit(teacher)))[0]
