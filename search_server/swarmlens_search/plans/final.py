"""Runs the one long training that ends a plan."""

from swarmlens.api.records import Trial
from swarmlens_search.evaluators.evaluator import Allowance, Proposal
from swarmlens_search.plans.plan import Context
from swarmlens_search.plans.stages import FINAL
from swarmlens_search.store.ranking import ranked


async def run_final(context: Context, proposal: Proposal, until: float | None) -> Trial | None:
    generation = 0  # An interrupted final was sized for more time than is left now.
    while until and await context.evaluator.abandon(FINAL, generation):
        generation += 1
    allowance = Allowance(until, may_overstay=False)
    trials = await context.evaluator.evaluate(FINAL, generation, [proposal], allowance)
    return next(iter(ranked(trials)), None)
