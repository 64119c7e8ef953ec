"""Methods propose points in the unit cube and are told their errors."""

from swarmlens_search.methods.bat import Bat
from swarmlens_search.methods.bayes import Bayes
from swarmlens_search.methods.bees import Bees
from swarmlens_search.methods.differential_evolution import DifferentialEvolution
from swarmlens_search.methods.evolution import Evolution
from swarmlens_search.methods.grey_wolf import GreyWolf
from swarmlens_search.methods.guided_swarm import GuidedSwarm
from swarmlens_search.methods.mealpy_optimisers import Mealpy
from swarmlens_search.methods.method import Array, Method
from swarmlens_search.methods.optuna_samplers import CmaEs, GaussianProcess, OptunaSampler, Tpe
from swarmlens_search.methods.particle_swarm import ParticleSwarm
from swarmlens_search.methods.random_search import RandomSearch
from swarmlens_search.methods.whale import Whale

__all__ = ["METHODS", "Array", "Method", "OptunaSampler"]

METHODS: dict[str, type[Method]] = {
    "pso": ParticleSwarm,
    "gwo": GreyWolf,
    "woa": Whale,
    "bat": Bat,
    "bees": Bees,
    "bayes": Bayes,
    "random": RandomSearch,
    "guided": GuidedSwarm,
    "evolution": Evolution,
    "tpe": Tpe,
    "cma-es": CmaEs,
    "optuna-gp": GaussianProcess,
    "de": DifferentialEvolution,
    "mealpy": Mealpy,
}
