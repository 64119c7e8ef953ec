"""Methods propose points in the unit cube and are told their errors."""

from swarmlens_search.methods.bat import Bat
from swarmlens_search.methods.grey_wolf import GreyWolf
from swarmlens_search.methods.method import Method
from swarmlens_search.methods.particle_swarm import ParticleSwarm
from swarmlens_search.methods.random_search import RandomSearch
from swarmlens_search.methods.tpe import Tpe
from swarmlens_search.methods.whale import Whale

METHODS: dict[str, type[Method]] = {
    "pso": ParticleSwarm,
    "gwo": GreyWolf,
    "woa": Whale,
    "bat": Bat,
    "random": RandomSearch,
    "tpe": Tpe,
}
