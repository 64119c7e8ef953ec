"""Knowledge of particular tasks, and the presets that name a method, a space and settings."""

from swarmlens_search.recipes.masks import MaskRecipe
from swarmlens_search.recipes.recipe import TaskRecipe

# Each is listed under the setting that switches it on.
RECIPES: dict[str, TaskRecipe] = {"draw_masks": MaskRecipe()}


def recipe_named(name: str) -> TaskRecipe:
    """Without a name, it is the recipe that adds nothing."""
    return RECIPES[name] if name else TaskRecipe()
