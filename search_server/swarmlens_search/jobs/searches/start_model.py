"""Reads the weights to fine-tune from a model file alone."""

from dataclasses import dataclass

from swarmlens.api.records import Model
from swarmlens.errors import InvalidInputError
from swarmlens_core.model_file import Classifier
from swarmlens_search.families import FAMILIES
from swarmlens_search.families.weights import Weights
from swarmlens_search.plans.catalogue import named
from swarmlens_search.plans.fine_tuning import space_of


@dataclass(frozen=True)
class StartModel:
    model: Model
    weights: Weights
    # See `datasets.fingerprints`.
    seen: str
    # For a file without that record: the digests of the files that its home knows it to have seen.
    seen_files: frozenset[str] = frozenset()


def read_start_model(file: bytes) -> StartModel:
    try:
        classifier = Classifier(file)
    except InvalidInputError as error:
        raise InvalidInputError(f"the model cannot be fine-tuned: {error}") from None
    weights = named("space", FAMILIES, space_of(classifier.model)).restore(file, classifier.model)
    return StartModel(classifier.model, weights, classifier.seen)
