"""Users' own spaces: a Keras network that is built from declared hyperparameters."""

from swarmlens_search.families.own.declaration import Choice, Integer, KerasSpace, Real

__all__ = ["Choice", "Integer", "KerasSpace", "Real"]
