"""Teaches a finished graph to tell pictures that are unlike its training images.

A picture is summed up by the mean of each channel at a few depths of the network. The training
images' summaries lie near a flat subspace, and a picture is unknown if its own lies far from that,
or if it is much plainer than any of them. The file holds only the subspace, and no single summary.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper

from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_core.pictures import Pixels
from swarmlens_core.runtime import open_session
from swarmlens_search.datasets.examples import Examples
from swarmlens_search.families.boundary import Boundary
from swarmlens_search.families.graph_builder import GraphBuilder

Floats = NDArray[np.float32]

MOST_IMAGES = 500

# An unknown picture keeps this much of its probabilities, so that their order stays.
_KEPT = 1e-3
_PREFIX = "unknown."
_MOST_AXES, _MOST_AXES_AFTER_UPDATES = 16, 48
# A camera's few scenes need the first axes. Further ones mostly let other things in.
_FIRST_AXES, _IMAGES_FOR_A_FIRST_AXIS, _IMAGES_FOR_AN_AXIS = 6, 5, 20
_FOLDS, _KNOWN_SHARE, _KNOWN_SHARE_OF_A_CLASS = 5, 0.97, 0.9
_SAMPLES_ALONG_A_SIDE = 16
_SHARE_OF_LEAST_CONTRAST = 0.4
_NO_LIMITS = np.array([np.inf, 0], np.float32)


class Known(NamedTuple):
    """How a family would have its pictures summed up. The defaults suit any trained network."""

    # These name values of the graph that have a row for each image. If none, its pooled maps serve.
    taps: tuple[str, ...] = ()
    # The taps' width in all, if it is known without running the graph.
    width: int = 0
    # Hand signs in their own light lie within 0.13, and photos of other things beyond that.
    least_reach: float = 0.15
    # These two are set if the family has some training images' summaries at hand.
    examples: Examples | None = None
    summaries: Floats | None = None
    # Square roots keep a few strong channels from deciding what is unknown.
    takes_roots: bool = False


class Familiar(NamedTuple):
    """The summaries that are known: those within `reach` of the span of `axes` through `centre`."""

    centre: Floats
    axes: Floats
    reach: Floats
    least_contrast: Floats

    @classmethod
    def fit(
        cls,
        summaries: Floats,
        classes: NDArray[np.integer],
        groups: NDArray[np.integer],
        contrasts: Floats,
        least_reach: float,
    ) -> Self:
        """The reach is measured on groups that the subspace was not fitted on."""
        numbers = np.unique(groups, return_inverse=True)[1]
        folds = (numbers if numbers.max() >= _FOLDS else np.arange(len(groups))) % _FOLDS
        whole = cls(*_subspace(summaries), *_NO_LIMITS)
        distances = whole.distances(summaries)
        for own in (folds == fold for fold in np.unique(folds)):
            held_out = cls(*_subspace(summaries[~own]), *_NO_LIMITS).distances(summaries[own])
            distances[own] = np.maximum(distances[own], held_out)
        # A class that is more varied than the others must not bear all the loss.
        by_class = (
            np.quantile(distances[classes == n], _KNOWN_SHARE_OF_A_CLASS) for n in set(classes)
        )
        reach = max(least_reach, np.quantile(distances, _KNOWN_SHARE), *by_class)
        contrast = _SHARE_OF_LEAST_CONTRAST * np.quantile(contrasts, 0.005)
        return cls(whole.centre, whole.axes, *np.array([reach, contrast], np.float32))

    @classmethod
    def blank(cls, width: int) -> Self:
        """It has the size of a fitted one, and knows every picture."""
        axes = np.zeros((_MOST_AXES, width), np.float32)
        return cls(axes[0], axes, *_NO_LIMITS)

    @classmethod
    def read(cls, graph: onnx.GraphProto) -> Self | None:
        own = {t.name: t for t in graph.initializer if t.name.startswith(_PREFIX)}
        arrays = (onnx.numpy_helper.to_array(own[_PREFIX + name]) for name in cls._fields)
        return cls(*(array.astype(np.float32) for array in arrays)) if own else None

    def distances(self, summaries: Floats) -> Floats:
        offsets = summaries - self.centre
        return np.asarray(np.linalg.norm(offsets - offsets @ self.axes.T @ self.axes, axis=1))

    def joined(self, old: "Familiar") -> "Familiar":
        """Knows what either knew. Once there is no more room, the least axes go."""
        axes = [old.centre - self.centre, *self.axes[:4], *old.axes, *self.axes[4:]]
        basis = np.linalg.qr(np.transpose(axes[:_MOST_AXES_AFTER_UPDATES]))[0].T
        contrast = np.minimum(self.least_contrast, old.least_contrast)
        return Familiar(self.centre, basis, np.maximum(self.reach, old.reach), contrast)


def unknown_below(classes: int) -> float:
    return 1 / classes + _KEPT


def summarised(taps: Sequence[NDArray[np.floating]]) -> Floats:
    """Gives each tap the same weight, and the whole a length of 1, as the graph does."""
    parts = [tap.reshape(len(tap), -1).astype(np.float32) for tap in taps]
    scaled = [part / (np.linalg.norm(part, axis=1, keepdims=True) + 1e-12) for part in parts]
    return np.asarray(np.hstack(scaled) / len(parts) ** 0.5, np.float32)


def contrast_of(image: Pixels) -> float:
    rows, columns = _steps(image.shape)
    return float(image[rows // 2 :: rows, columns // 2 :: columns, 1].std())


class Guard:
    """A graph whose output `probabilities` does not tell unknown pictures yet."""

    def __init__(self, file: bytes, known: Known) -> None:
        self._model, self._builder = onnx.load_from_string(file), GraphBuilder(_PREFIX)
        self._taps = list(known.taps) or self._own_taps()
        if known.takes_roots:
            add = self._builder.add
            self._taps = [
                add("Mul", add("Sign", t), add("Sqrt", add("Abs", t))) for t in self._taps
            ]
        self._width = known.width
        sides = self._model.graph.input[0].type.tensor_type.shape.dim[1:]
        self._shape = tuple(side.dim_value for side in sides)

    def summaries(self, images: Sequence[Pixels]) -> Floats:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        model.graph.node.extend(self._builder.nodes)
        model.graph.output.extend(onnx.ValueInfoProto(name=t) for t in self._taps if t != OUTPUT)
        session = open_session(model.SerializeToString())
        return np.vstack([summarised(session.run(self._taps, {INPUT: i[None]})) for i in images])

    def file(
        self, familiar: Familiar | None, classes: int, boundary: Boundary | None = None
    ) -> bytes:
        """Ends this guard's use. Without `familiar`, the graph has only its size and speed."""
        if familiar is None:
            blank = [np.zeros(self._shape, np.uint8)]
            familiar = Familiar.blank(self._width or self.summaries(blank).shape[1])
            boundary = Boundary.blank(len(familiar.centre))
        graph, add, plain = self._model.graph, self._builder.add, f"{_PREFIX}{OUTPUT}"
        for node in (*graph.node, *self._builder.nodes):
            for names in (node.input, node.output):
                names[:] = [plain if name == OUTPUT else name for name in names]
        summary = self._summary()
        is_unknown = add("Or", self._is_far(summary, familiar), self._is_plain(familiar))
        if boundary:
            score = add("MatMul", summary, self._builder.constant(boundary.direction[:, None]))
            is_false = add("Greater", score, self._builder.constant(boundary.limit))
            is_unknown = add("Or", is_unknown, is_false)
        flat = add("Add", add("Mul", plain, _KEPT), (1 - _KEPT) / classes)
        last = helper.make_node("Where", [is_unknown, flat, plain], [OUTPUT])
        graph.node.extend([*self._builder.nodes, last])
        graph.initializer.extend(self._builder.constants)
        return bytes(self._model.SerializeToString())

    def _own_taps(self) -> list[str]:
        nodes, add = self._model.graph.node, self._builder.add
        pooled = [node.output[0] for node in nodes if node.op_type in ("MaxPool", "AveragePool")]
        heads = [node.input[0] for node in nodes if node.op_type in ("MatMul", "Gemm")]
        taps = [add("GlobalAveragePool", one) for one in pooled] + heads[-1:]
        return [add("Flatten", tap) for tap in taps or [OUTPUT]]

    def _summary(self) -> str:
        add = self._builder.add
        parts = [add("LpNormalization", tap, axis=1) for tap in self._taps]
        return add("Mul", add("Concat", *parts, axis=1), len(parts) ** -0.5)

    def _is_far(self, summary: str, familiar: Familiar) -> str:
        add, builder = self._builder.add, self._builder
        offset = add("Sub", summary, builder.halved(familiar.centre, f"{_PREFIX}centre"))
        axes = builder.halved(familiar.axes, f"{_PREFIX}axes")
        rest = add("Sub", offset, add("MatMul", add("Gemm", offset, axes, transB=1), axes))
        reach = builder.constant(familiar.reach, f"{_PREFIX}reach")
        return add("Greater", self._length(rest), reach)

    def _is_plain(self, familiar: Familiar) -> str:
        add, (rows, columns) = self._builder.add, _steps(self._shape)
        starts, ends = [rows // 2, columns // 2, 1], [*self._shape[:2], 2]
        samples = add("Slice", INPUT, starts, ends, [1, 2, 3], [rows, columns, 1])
        levels = add("Cast", add("Flatten", samples), to=TensorProto.FLOAT)
        count = len(range(starts[0], ends[0], rows)) * len(range(starts[1], ends[1], columns))
        mean = add("Div", add("ReduceSum", levels, [1]), float(count))
        contrast = add("Div", self._length(add("Sub", levels, mean)), count**0.5)
        least = self._builder.constant(familiar.least_contrast, f"{_PREFIX}least_contrast")
        return add("Less", contrast, least)

    def _length(self, rows: str) -> str:
        add = self._builder.add
        return add("Sqrt", add("ReduceSum", add("Mul", rows, rows), [1]))


def _steps(shape: Sequence[int]) -> tuple[int, int]:
    return max(1, shape[0] // _SAMPLES_ALONG_A_SIDE), max(1, shape[1] // _SAMPLES_ALONG_A_SIDE)


def _subspace(summaries: Floats) -> tuple[Floats, Floats]:
    """With far fewer axes than images, no image's own summary can be told from them."""
    centre = summaries.mean(axis=0)
    first = min(_FIRST_AXES, len(summaries) // _IMAGES_FOR_A_FIRST_AXIS)
    count = min(
        _MOST_AXES, max(first, len(summaries) // _IMAGES_FOR_AN_AXIS), summaries.shape[1] // 3
    )
    offsets = summaries - centre
    mixes = np.linalg.eigh(offsets @ offsets.T)[1][:, ::-1][:, : max(1, count)]
    return centre, np.linalg.qr(offsets.T @ mixes)[0].T * np.float32(count > 0)
