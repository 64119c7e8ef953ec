"""Lessons, and the method that fine-tunes a teacher to give them."""

from collections import Counter

import numpy as np
import pytest

from swarmlens import SearchSpec
from swarmlens.errors import InvalidInputError
from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_search.families.graph_builder import GraphBuilder
from swarmlens_search.families.teaching import Lessons
from swarmlens_search.recipes.recipe import Synthesiser


class Counting(Synthesiser):
    def __init__(self, targets):
        self.made, self._targets = 0, targets

    def new(self):
        self.made += 1
        return np.full((8, 8, 3), self.made, np.uint8), self._targets


def teacher_that_says(probabilities):
    graph = GraphBuilder()
    level = graph.add("ReduceMean", graph.add("Cast", graph.add("Flatten", INPUT), to=1), [1])
    said = graph.add("Add", graph.add("Mul", level, 0.0), np.array([probabilities], np.float32))
    return graph.file((8, 8), {OUTPUT: said})


@pytest.mark.parametrize(("own", "wanted"), [(None, [0.2, 0.8]), (np.array([1, 0]), [0.6, 0.4])])
def test_a_teacher_gives_the_targets_or_shares_them_with_the_drawing(own, wanted):
    source, teacher = Counting(own), teacher_that_says([0.2, 0.8])
    lessons = Lessons(source, (4, 4), np.random.default_rng(0), 5, teacher)
    pictures, targets = map(np.concatenate, zip(*map(lessons.draw, (1, 7, 42)), strict=True))
    assert (pictures.shape, source.made) == ((50, 4, 4, 3), 10)
    assert set(Counter(pictures[:, 0, 0, 0])) == set(range(1, 11))
    assert targets == pytest.approx(np.tile(wanted, (50, 1)))


@pytest.mark.long
def test_distil_delivers_the_pupil_within_limits_that_its_teacher_breaks(stripes, searches):
    settings = {"teacher": "mobilenetv3-small@32", "teacher_images": "300", "epochs": "25"}
    settings |= {"image_size": "24", "width": "32"}
    spec = SearchSpec(method="distil", trials=2, max_size_bytes=200_000, settings=settings)
    search = searches.wait(searches.start_search(stripes, spec).name)
    teacher, pupil = searches.watch_trials(search.name)
    assert (teacher.stage, teacher.space, search.best) == ("teacher", "fine-tuned", pupil)
    assert search.size_bytes < 200_000
    assert search.test.accuracy > 0.9
    assert "ImageNet" in search.terms
    assert b"taught by" in searches.report(search.name)
    assert [model.trial for model in searches.list_front(search.name)] == [pupil]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"trials": 5}, "2 trials"), ({"settings": {"teacher": "vit-tiny@64,vit-tiny@96"}}, "one")],
)
def test_distil_refuses_what_it_cannot_do(searches, changes, cause):
    with pytest.raises(InvalidInputError, match=cause):
        searches.check_search(SearchSpec(method="distil", **changes))
