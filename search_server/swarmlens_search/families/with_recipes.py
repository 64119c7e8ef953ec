"""The base of spaces whose training can take a recipe's drawings."""

from typing import Any

from pydantic import create_model

from swarmlens_search.families.space import Space
from swarmlens_search.recipes import RECIPES, recipe_named
from swarmlens_search.recipes.recipe import TaskRecipe

_switches: dict[str, Any] = dict.fromkeys(RECIPES, (bool, False))


class RecipeSpace(Space):
    Settings: Any = create_model("WithRecipes", __base__=Space.Settings, **_switches)

    @property
    def recipe(self) -> TaskRecipe:
        return recipe_named(self.recipe_name)

    @property
    def recipe_name(self) -> str:
        return next((key for key in RECIPES if getattr(self.settings, key)), "")
