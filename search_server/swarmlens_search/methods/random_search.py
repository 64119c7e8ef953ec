"""Random search: the control that every other method has to beat."""

from swarmlens_search.methods.method import Array, Method


class RandomSearch(Method):
    title = "random search"

    def ask(self, progress: float) -> Array:
        return self.uniform_points()

    def tell(self, points: Array, errors: Array) -> None:
        """Learns nothing."""
