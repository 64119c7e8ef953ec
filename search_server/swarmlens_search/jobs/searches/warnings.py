"""What a user must be told before trusting a model or its score."""

from collections import Counter
from collections.abc import Container, Sequence
from math import comb

from swarmlens.api.names import search_name
from swarmlens.api.records import TEST, VALIDATION, DataSummary, Image, Scores, Trial
from swarmlens.models import MASK_MODEL
from swarmlens.scoring.scores import independent_images, wilson_interval
from swarmlens_search.datasets.splits import is_scored
from swarmlens_search.jobs.searches.start_model import StartModel

_LEVEL = 0.05


def warnings_on_data(data: DataSummary, start: StartModel | None) -> tuple[str, ...]:
    warnings = [data.shortfall] if data.shortfall else []
    if start and (absent := sorted(set(start.model.labels) - set(data.labels))):
        warnings.append(
            f"there is no test score, because no image can show what the model has forgotten of "
            f"{', '.join(absent)}: add images of every class"
        )
    elif (
        start
        and not (start.seen or start.seen_files)
        and start.model.search != search_name(MASK_MODEL.stem)
    ):
        warnings.append(
            "the old model's file does not say which images it has seen, so its scores hold only "
            "if these are new: fine-tune in the home that made it, which knows"
        )
    return tuple(warnings)


def warning_on_guessing(images: Sequence[Image], test: Scores | None, winner: Trial) -> str:
    """Balanced accuracy is judged, since always naming the largest class is guessing too."""
    part, balanced = (TEST, test.balanced_accuracy) if test else (VALIDATION, winner.score)
    own = [image for image in images if (is_scored(image) if test else image.part == part)]
    labels = {image.label for image in own}
    sizes = (independent_images(i.group for i in own if i.label == label) for label in labels)
    if len(labels) < 2:
        return ""
    worth = len(labels) ** 2 / sum(1 / size for size in sizes)
    if wilson_interval(balanced, worth)[0] > 1 / len(labels):
        return ""
    if balanced > (1 + 1 / len(labels)) / 2:
        return (
            f"so few independent {part} images cannot show that this model beats guessing: "
            "add more of every class"
        )
    return (
        f"this model is no better than guessing, as far as its {part} images can show: check "
        "the labels, make sure that what tells the classes apart is large in the picture, and "
        "then add more images or give more --time"
    )


def warning_on_gain(
    images: Sequence[Image], before: Sequence[str], after: Sequence[str], old_labels: Container[str]
) -> str:
    """A sign test on the groups of test images that fine-tuning made better or worse."""
    tested, gains = list(filter(is_scored, images)), Counter[object]()
    for number, (image, old, new) in enumerate(zip(tested, before, after, strict=True)):
        gains[image.group or -1 - number] += (new == image.label) - (old == image.label)
    better, worse = (sum(sign * gain > 0 for gain in gains.values()) for sign in (1, -1))
    right_before = sum(old == image.label for image, old in zip(tested, before, strict=True))
    known = [image.label for image in tested if image.label in old_labels]
    if better and right_before * len(set(known)) < len(known):
        return (
            "the old model does worse than guessing on these images, so they look like a pick of "
            "its mistakes, and cannot show a gain: add ordinary images of every class"
        )
    luck = sum(comb(better + worse, n) for n in range(worse + 1)) / 2 ** (better + worse)
    if better > worse and luck > _LEVEL:
        return "these few test images cannot tell the gain from luck: record more to be sure"
    return ""
