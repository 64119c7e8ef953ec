"""Random search: the control that every other method has to beat."""

from swarmlens_search.methods.method import Array, Method


class RandomSearch(Method):
    def ask(self, progress: float) -> Array:
        return self.uniform_points()

    def tell(self, points: Array, errors: Array) -> None:
        """Learns nothing."""
