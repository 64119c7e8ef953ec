"""Methods propose points in the unit cube and are told their errors."""

from swarmlens_search.methods.bat import Bat
from swarmlens_search.methods.bayes import Bayes
from swarmlens_search.methods.bees import Bees
from swarmlens_search.methods.grey_wolf import GreyWolf
from swarmlens_search.methods.method import Array, Method
from swarmlens_search.methods.particle_swarm import ParticleSwarm
from swarmlens_search.methods.random_search import RandomSearch
from swarmlens_search.methods.tpe import Tpe
from swarmlens_search.methods.whale import Whale

__all__ = ["METHODS", "Array", "Method"]

METHODS: dict[str, type[Method]] = {
    "pso": ParticleSwarm,
    "gwo": GreyWolf,
    "woa": Whale,
    "bat": Bat,
    "bees": Bees,
    "bayes": Bayes,
    "random": RandomSearch,
    "tpe": Tpe,
}
