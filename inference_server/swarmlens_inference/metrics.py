"""What the server tells Prometheus."""

from prometheus_client import Counter, Gauge, Histogram

_BUCKETS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 5)

_stages = Histogram(
    "swarmlens_stage_seconds", "Time spent in each stage.", ["stage"], buckets=_BUCKETS
)
QUEUE, DECODE, DETECT, CROP, CLASSIFY = map(
    _stages.labels, ("queue", "decode", "detect", "crop", "classify")
)

_images = Counter("swarmlens_images", "Images and frames, by what became of them.", ["outcome"])
ANSWERED, REFUSED, SHED = map(_images.labels, ("answered", "refused", "shed"))

_loads = Counter("swarmlens_model_loads", "Attempts to load a model file.", ["outcome"])
LOADED, BROKEN = map(_loads.labels, ("loaded", "broken"))

STREAMS = Gauge("swarmlens_streams", "Open streams.")
MODELS = Gauge("swarmlens_models", "Models in service.")
