"""The scripts in benchmarks/ are too slow for CI, so this checks what they import."""

import ast
from pathlib import Path
from pkgutil import resolve_name


def test_every_name_that_a_benchmark_imports_from_swarmlens_exists():
    names = {
        f"{node.module}.{alias.name}"
        for script in Path(__file__).parents[1].glob("benchmarks/*.py")
        for node in ast.walk(ast.parse(script.read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("swarmlens")
        for alias in node.names
    }
    assert len(names) > 20
    for name in names:
        resolve_name(name)
