"""A plug-in is a module that adds a family or a locator to its table when it is imported."""

import os
from importlib import import_module


def load_plugins() -> None:
    for module in filter(None, os.environ.get("SWARMLENS_PLUGINS", "").split(",")):
        import_module(module.strip())
