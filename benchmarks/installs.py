"""Installs a wheel and a git URL into clean environments, and runs the main job outside the clone.

It also resolves the Pi's extras for aarch64. It installs what is committed, with uv from `.venv`.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import HERE, PLAIN_ENVIRONMENT, real_data

ROOT = HERE.parent
UV = ROOT / ".venv/bin/uv"
QUICK = ("--set=image_size=32", "--set=epochs=1", "--trials=2", "--home=home")


def run(*command: object, folder: Path) -> str:
    words = list(map(str, command))
    done = subprocess.run(words, cwd=folder, env=PLAIN_ENVIRONMENT, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{words} failed:\n{done.stderr}")
    return done.stdout


def install(folder: Path, name: str, requirement: str) -> Path:
    run(sys.executable, "-m", "venv", "--without-pip", name, folder=folder)
    python = folder / name / "bin/python"
    run(UV, "pip", "install", "--compile-bytecode", "--python", python, requirement, folder=folder)
    return python.parent


def main_job(folder: Path, source: str) -> None:
    searching = install(folder, "search", f"swarmlens[search] @ {source}")
    serving = install(folder, "serve", f"swarmlens[serve] @ {source}")
    client = install(folder, "client", f"swarmlens[pi] @ {source}") / "swarmlens"
    assert not list(serving.parent.glob("lib/*/site-packages/tensorflow"))
    assert not list(client.parents[1].glob("lib/*/site-packages/numpy"))

    data = real_data("maskedface").absolute()
    arguments = ("search", data, "--faces", *QUICK, "--out=m.onnx", "--json")
    search = json.loads(run(searching / "swarmlens", *arguments, folder=folder))
    command = [serving / "swarmlens-inference-server", "m.onnx", "--listen=127.0.0.1:0"]
    with subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = next(line for line in server.stderr or () if "listening" in line).split()[-1]
            arguments = ("evaluate", data, "--server", address, "--test-of", search["name"])
            served = json.loads(run(client, *arguments, "--home=home", "--json", folder=folder))
        finally:
            server.terminate()
    print(f"  {served['same_as_search']} of {served['images']} served predictions are the search's")

    shutil.copy(ROOT / "examples/firefly.py", folder)
    run(searching / "swarmlens-check-method", "firefly.py:Firefly", folder=folder)
    arguments = ("compare", data, "--faces", "--method=firefly.py:Firefly", "--runs=1", *QUICK)
    compared = json.loads(run(searching / "swarmlens", *arguments, "--json", folder=folder))
    print(f"  compared {[row['method'] for row in compared['tables']['summary']]}", flush=True)

    shutil.copy(ROOT / "examples/separable.py", folder)
    own = ("--space=separable.py:Separable", *QUICK)
    run(searching / "swarmlens-check-space", "separable.py:Separable", folder=folder)
    run(searching / "swarmlens", "search", data, *own, folder=folder)
    arguments = ("compare", data, "--method=guided", "--runs=1", "--out=own.tex", *own)
    run(searching / "swarmlens", *arguments, folder=folder)
    run("pdflatex", "-interaction=nonstopmode", "own.tex", folder=folder)
    print("  searched and compared a space of the user's own, and compiled its tables", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        scratch = Path(name)
        run("git", "clone", "--quiet", ROOT, "clone", folder=scratch)
        run(UV, "build", "--wheel", "--python", sys.executable, folder=scratch / "clone")
        wheel = next(scratch.glob("clone/dist/*.whl"))
        for kind, source in (("wheel", wheel.as_uri()), ("git", f"git+{ROOT.as_uri()}")):
            print(kind)
            (scratch / kind).mkdir()
            main_job(scratch / kind, source)
        for extra in ("pi", "camera", "serve"):
            pins = run(
                *(UV, "pip", "compile", "pyproject.toml", "--extra", extra, "--only-binary=:all:"),
                *("--python-platform=aarch64-manylinux_2_36", "--python-version=3.11"),
                folder=scratch / "clone",
            )
            print(f"[{extra}] resolves to {pins.count('==')} wheels for aarch64")


if __name__ == "__main__":
    main()
