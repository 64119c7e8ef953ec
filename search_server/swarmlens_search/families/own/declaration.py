"""What a user writes to declare a space."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import PlainValidator

from swarmlens_search.families.bounds import Bounds, Interval, between, pick, within
from swarmlens_search.methods.method import Axis

Value = bool | int | float | str | None


class Hyperparameter(ABC):
    """`allowed` is the declared range, or the part of it that `--set` leaves."""

    # This is the type and the default of its key for `--set`.
    setting: tuple[Any, Any]

    @abstractmethod
    def axis(self, allowed: Any) -> Axis: ...

    @abstractmethod
    def decode(self, allowed: Any, gene: float) -> Value: ...


class Integer(Hyperparameter):
    """A whole number from `low` to `high`, both included."""

    def __init__(self, low: int, high: int) -> None:
        if not (isinstance(low, int) and isinstance(high, int) and 0 <= low <= high < 2**31):
            raise ValueError(f"Integer({low}, {high}) needs whole numbers with 0 <= low <= high")
        self.setting = Annotated[Bounds, within(low, high)], Bounds(low, high)

    def axis(self, allowed: Bounds) -> Axis:
        return Axis(len(allowed.values()))

    def decode(self, allowed: Bounds, gene: float) -> int:
        return allowed.integer(gene)


class Real(Hyperparameter):
    def __init__(self, low: float, high: float, *, log: bool = False) -> None:
        if not (0 if log else -math.inf) < low <= high < math.inf:
            raise ValueError(f"Real({low}, {high}) needs low <= high, and 0 < low on a log scale")
        self.setting = Annotated[Interval, between(low, high)], Interval(low, high)
        self._log = log

    def axis(self, allowed: Interval) -> Axis:
        return Axis(levels=int(allowed.low == allowed.high))

    def decode(self, allowed: Interval, gene: float) -> float:
        return allowed.logarithmic(gene) if self._log else allowed.linear(gene)


class Choice(Hyperparameter):
    """One of these values. Numbers count as ordered, and anything else as categories."""

    def __init__(self, *values: Value) -> None:
        self._by_text = {str(value).lower(): value for value in values}
        if not all(isinstance(v, Value) for v in values) or not 0 < len(values) == len(
            self._by_text
        ):
            raise ValueError("Choice takes different numbers, strings or booleans: Choice(8, 16)")
        self._is_ordered = all(type(value) in (int, float) for value in values)
        every = self._in_order(values)
        self.setting = Annotated[tuple[Value, ...], PlainValidator(self._read)], every

    def axis(self, allowed: tuple[Value, ...]) -> Axis:
        return Axis(len(allowed), self._is_ordered)

    def decode(self, allowed: tuple[Value, ...], gene: float) -> Value:
        return allowed[pick(range(len(allowed)), gene)]

    def _read(self, text: Any) -> tuple[Value, ...]:
        words = dict.fromkeys(word.strip().lower() for word in str(text).split(","))
        if not words.keys() <= self._by_text.keys():
            raise ValueError(f"choose one or more of {','.join(self._by_text)}")
        return self._in_order([self._by_text[word] for word in words])

    def _in_order(self, values: Any) -> tuple[Value, ...]:
        return tuple(sorted(values) if self._is_ordered else values)


class KerasSpace(ABC):
    """Subclass it with `hyperparameters` and `build`."""

    hyperparameters: Mapping[str, Hyperparameter]
    # The side of the square input.
    image_size = 64
    # Each of these three is searched instead if `hyperparameters` has its name.
    epochs = 10
    batch_size = 32
    learning_rate = 0.003

    @abstractmethod
    def build(self, image: Any, values: dict[str, Any]) -> Any:
        """Applies Keras layers to the centred image, and returns a vector of features.

        swarmlens adds the output layer.
        """
