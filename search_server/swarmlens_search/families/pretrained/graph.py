"""The kinds of feature that a backbone gives, and the classifier that is built on them."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from swarmlens_core.model_file import INPUT, OUTPUT
from swarmlens_search.families.backbones.architectures import Map, maps_of
from swarmlens_search.families.backbones.catalogue import Network
from swarmlens_search.families.backbones.onnx_layers import OnnxLayers
from swarmlens_search.families.backbones.weights import weights_of
from swarmlens_search.families.graph_builder import GraphBuilder
from swarmlens_search.families.unknown import Known, summarised

_CLASS_TOKEN, _COVARIANCE = -1, 0
# Each kind has its map, and the cells along a side of its grid or else another way to pool it.
_CONVOLUTIONAL_KINDS = {
    "mean_32": (32, 1),
    "grid_32": (32, 3),
    "grid_16": (16, 4),
    "covariance_16": (16, _COVARIANCE),
    "covariance_8": (8, _COVARIANCE),
}
_TRANSFORMER_KINDS = {
    "class_token": (12, _CLASS_TOKEN),
    "tokens_12": (12, 3),
    "tokens_9": (9, 1),
    "tokens_6": (6, 3),
    "mean_tokens_6": (6, 1),
}
KINDS = (*_CONVOLUTIONAL_KINDS, *_TRANSFORMER_KINDS)
# These say what a picture is of, and so tell unknown pictures best.
_SUMMARY_KINDS = ("mean_32", "class_token", "tokens_9")

# Photos of other things lie at 0.85 to 1.1, and varied photos of one kind of thing within 0.55 to
# 0.9. Frames of a fixed camera lie far closer together, but other light must not make them unknown.
LEAST_REACH = 0.55

_NEWTON_SCHULZ_STEPS = 5

Floats = NDArray[np.float32]


class Head(NamedTuple):
    """The logits are `((features - means) * scales @ kernel + bias) * logit_scale`."""

    means: Floats
    scales: Floats
    kernel: Floats
    bias: Floats
    logit_scale: Floats


HEAD_NAMES = tuple(f"head.{name}" for name in Head._fields)


def kinds_of(network: Network) -> dict[str, tuple[int, int]]:
    return _TRANSFORMER_KINDS if network.backbone.patch else _CONVOLUTIONAL_KINDS


def feature_graph(network: Network, side: int, kinds: Sequence[str] = ()) -> bytes:
    """Its outputs are a row for each image, for these kinds or else for all of the network's."""
    values, _ = _add_features(graph := GraphBuilder(), network, side)
    return graph.file((side, side), {kind: values[kind] for kind in kinds or values})


def classifier_graph(
    networks: Sequence[Network], side: int, head: Head | int
) -> tuple[bytes, Known]:
    """A number of classes gives an untrained head."""
    graph, features, widths = GraphBuilder(), dict[str, str](), dict[str, int]()
    for values, own_widths in (_add_features(graph, network, side) for network in networks):
        features, widths = features | values, widths | own_widths
    if isinstance(head, int):
        width = sum(widths.values())
        shapes = (width,), (width,), (width, head), (head,), ()
        head = Head(*(np.zeros(shape, np.float32) for shape in shapes))
    means, scales, kernel, bias, logit_scale = map(graph.halved, head, HEAD_NAMES)
    centred = graph.add("Sub", graph.add("Concat", *features.values(), axis=1), means)
    scores = graph.add("Gemm", graph.add("Mul", centred, scales), kernel, bias)
    output = graph.add("Softmax", graph.add("Mul", scores, logit_scale))
    kinds = [kind for kind in features if kind in _SUMMARY_KINDS]
    taps = tuple(features[kind] for kind in kinds)
    known = Known(taps, sum(widths[kind] for kind in kinds), LEAST_REACH, takes_roots=True)
    return graph.file((side, side), {OUTPUT: output}), known


def summaries_of(features: Mapping[str, NDArray[np.floating]]) -> Floats:
    """Gives what the graph would, from features that are already computed."""
    own = (table for kind, table in features.items() if kind in _SUMMARY_KINDS)
    return summarised([np.sign(table) * np.sqrt(np.abs(table), dtype="f4") for table in own])


def _add_features(
    graph: GraphBuilder, network: Network, side: int
) -> tuple[dict[str, str], dict[str, int]]:
    """Returns the value and the width of each kind."""
    layers = OnnxLayers(graph, network, weights_of(network), side)
    maps, features, widths = maps_of(layers, INPUT), {}, {}
    for kind, (number, cells) in kinds_of(network).items():
        own = maps[number]
        if cells == _CLASS_TOKEN:
            features[kind], widths[kind] = layers.first_token(own.value), own.channels
        elif cells == _COVARIANCE:
            # The matrix is symmetric, so half of it says all.
            half = np.flatnonzero(np.tri(own.channels)).astype(np.int32)
            root = graph.add("Flatten", _root_of_covariance(graph, own))
            features[kind], widths[kind] = graph.add("Gather", root, half, axis=1), len(half)
        else:
            grid = _grid(graph, own, cells, of_tokens=bool(network.backbone.patch))
            features[kind], widths[kind] = graph.add("Flatten", grid), own.channels * cells**2
    return features, widths


def _grid(graph: GraphBuilder, own: Map[str], cells: int, *, of_tokens: bool) -> str:
    """Each cell is the mean of the positions under it, by how much of each it covers."""
    shares = np.eye(own.side).repeat(cells, axis=1).reshape(own.side, cells, own.side).mean(axis=2)
    pooling = np.kron(shares, shares)
    if of_tokens:
        return graph.add("MatMul", np.pad(pooling.T, ((0, 0), (1, 0))), own.value)
    return graph.add("MatMul", graph.add("Reshape", own.value, [0, 0, -1]), pooling)


def _root_of_covariance(graph: GraphBuilder, own: Map[str]) -> str:
    """Approximates the matrix square root of the channels' covariance by products alone."""
    add = graph.add
    rows = add("Reshape", own.value, [0, 0, -1])
    centred = add("Sub", rows, add("ReduceMean", rows, [2]))
    products = add("MatMul", centred, add("Transpose", centred, perm=[0, 2, 1]))
    trace = add("Add", add("ReduceSumSquare", centred, [1, 2]), 1e-6)
    root, inverse = add("Div", products, trace), ""
    three_halves = graph.halved(1.5 * np.eye(own.channels))
    for _ in range(_NEWTON_SCHULZ_STEPS):
        both = add("MatMul", inverse, root) if inverse else root
        step = add("Sub", three_halves, add("Mul", both, 0.5))
        root = add("MatMul", root, step)
        inverse = add("MatMul", step, inverse) if inverse else step
    return add("Mul", root, add("Sqrt", add("Div", trace, float(own.side**2))))
