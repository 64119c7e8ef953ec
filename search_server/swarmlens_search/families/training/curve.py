"""Records a learning curve, at almost no cost to the training."""

from collections.abc import Callable
from dataclasses import replace

from swarmlens.api.records import CurvePoint

_POINTS = 20
_TRAINED_FOR_EACH_CHECKED = 20  # images; which keeps the checks to about 2% of the time
_MOST_BETWEEN_CHECKS = 0.35  # of the training, so that a short one has a curve too


class Curve:
    def __init__(
        self, images: int, per_epoch: int, checked: int, check: Callable[[], float]
    ) -> None:
        self._between_points, self._per_epoch = images / _POINTS, per_epoch
        self._between_checks = min(
            checked * _TRAINED_FOR_EACH_CHECKED, _MOST_BETWEEN_CHECKS * images
        )
        self._check = check
        self._points: list[CurvePoint] = []
        self._images = self._last_point = self._last_check = 0
        self._loss = 0.0

    def add(self, images: int, mean_loss: float) -> None:
        self._images += images
        self._loss += images * mean_loss
        if self._images - self._last_point >= self._between_points:
            is_due = 0 < self._between_checks <= self._images - self._last_check
            self._last_check = self._images if is_due else self._last_check
            self._mark(self._check() if is_due else None)

    def ending_at(self, accuracy: float) -> tuple[CurvePoint, ...]:
        if not self._images:
            return ()
        if self._images > self._last_point:
            self._mark(None)
        return (*self._points[:-1], replace(self._points[-1], validation_accuracy=accuracy))

    def _mark(self, accuracy: float | None) -> None:
        loss = self._loss / (self._images - self._last_point)
        self._points.append(
            CurvePoint(round(self._images / self._per_epoch, 3), round(loss, 5), accuracy)
        )
        self._last_point, self._loss = self._images, 0.0
