"""Installs each extra from a wheel and from a git URL, and runs what it promises outside the clone.

It also resolves the Pi's extras for aarch64. It installs what is committed, with make's uv.
"""

import json
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import chdir, contextmanager
from pathlib import Path

from harness import HERE, PLAIN_ENVIRONMENT, UV, real_data

ROOT = HERE.parent
NEWEST_PYTHON, PYTHON_OF_A_PI = "3.15", "3.13"
PHOTOS, VIDEO = (real_data(name).absolute() for name in ("photos/beans/given", "no_mask.mkv"))
PHOTO = min(PHOTOS.glob("*/*"))
ENVIRONMENT = PLAIN_ENVIRONMENT | {"PYTHONPATH": "", "GPIOZERO_PIN_FACTORY": "mock"}
ENVIRONMENT.pop("PYTHONDONTWRITEBYTECODE", None)  # Each start would compile TensorFlow again.
FREE_PORT = "--listen=127.0.0.1:0"
QUICK = ("--set=image_size=32", "--set=epochs=1", "--trials=2")
BENCHMARK = ("compare", "--benchmark=nasbench201/cifar10", "--method=pso", "--runs=1", "--trials=5")
CAMERAS = f"[cameras.c]\nsource = '{PHOTO}'\n[cameras.c.views.v]\nmodel = 'm.onnx'\n"


def run(*command: object, lacks: str = "") -> str:
    """A command that `lacks` an extra must end in one line that says how to install it."""
    words = list(map(str, command))
    done = subprocess.run(words, env=ENVIRONMENT, capture_output=True, text=True)
    advice = f"needs the [{lacks}] extra: run pip install 'swarmlens[{lacks}] @ "
    is_advised = advice in done.stderr.rstrip().rpartition("\n")[2]
    if not (is_advised and "Traceback" not in done.stderr if lacks else done.returncode == 0):
        sys.exit(f"{words} failed:\n{done.stderr}")
    return done.stdout


def install(extra: str, source: str, never: str = "torch", python: str = sys.executable) -> Path:
    """Returns the command `swarmlens` of a new environment, which must not hold `never`."""
    folder = Path(extra or "base").absolute()
    run(UV, "venv", "--python", python, folder)
    run(UV, "pip", "install", "--python", folder, f"swarmlens[{extra}] @ {source}")
    assert not list(folder.glob(f"lib/*/site-packages/{never}"))
    print(f"  [{extra}]", flush=True)
    return folder / "bin/swarmlens"


@contextmanager
def listening(*command: object, words: str = "listening on"):
    """Runs a server, and gives the loopback address in its line with these words."""
    pipes = {"stderr": subprocess.PIPE, "text": True, "env": ENVIRONMENT}
    with subprocess.Popen(list(map(str, command)), **pipes) as server:
        try:
            line = next(line for line in server.stderr if words in line)
            yield re.search(r"\S*127\.0\.0\.1:\d+(/\S+)?", line)[0]
        finally:
            server.terminate()


def camera_users_job(source: str) -> None:
    searching = install("search", source)
    with listening(f"{searching}-search-server", FREE_PORT, "--home=home") as server:
        options = ("--trials=2", "--test-share=0.2", "--out=m.onnx", "--name=first")
        run(searching, "search", PHOTOS, *options, "--server", server)
        run(searching, *BENCHMARK, "--server", server, lacks="benchmarks")
        use_the_model(source, server)


def use_the_model(source: str, search_server: str) -> None:
    serving = install("serve", source, never="tensorflow", python=PYTHON_OF_A_PI)
    base = install("", source, never="numpy", python=NEWEST_PYTHON)
    studio = (serving, "studio", "--no-browser")
    with listening(*studio, "--server", search_server, words="studio: ") as page:
        assert "swarmlens studio" in run("curl", "--silent", "--noproxy", "*", page)
    run(*studio, "--home=empty", lacks="search")
    Path("cameras.toml").write_text(CAMERAS)
    run(serving, "run", "cameras.toml", "--home=home")
    run(serving, "pair", "--keys=keys", "--address=127.0.0.1")
    with listening(f"{serving}-inference-server", "m.onnx", FREE_PORT) as address:
        server, tested = (
            ("--server", address),
            ("--test-of=first", "--search-server", search_server),
        )
        served = json.loads(run(base, "evaluate", PHOTOS, *server, *tested, "--json"))
        assert served["same_as_search"] == served["images"]
        colours = [f"--light={folder.name}=green" for folder in PHOTOS.iterdir()]
        lights = ("pi", "--source", PHOTO, *colours, *server)
        run(base, "classify", PHOTO, *server)
        run(base, *lights, lacks="pi")
        run(base, "camera", VIDEO, *server, lacks="camera")
        run(base, "search", PHOTOS, "--home=empty", lacks="search")
        run(f"{base}-inference-server", FREE_PORT, lacks="serve")
        run(install("pi", source, never="numpy", python=PYTHON_OF_A_PI), *lights)
        watching = install("camera", source, never="onnxruntime", python=NEWEST_PYTHON)
        run(watching, "camera", VIDEO, "--frames=5", *server)
        run(watching, "run", "cameras.toml", "--home=home", lacks="serve")


def researchers_job(source: str) -> None:
    swarmlens = install("benchmarks", source)
    for example in ("firefly.py", "separable.py"):
        shutil.copy(ROOT / "examples" / example, ".")
    run(f"{swarmlens}-check-method", "firefly.py:Firefly")
    run(swarmlens, *BENCHMARK, "--home=study")
    run(f"{swarmlens}-check-space", "separable.py:Separable")
    own = ("--method=firefly.py:Firefly", "--space=separable.py:Separable", "--runs=1")
    run(swarmlens, "compare", PHOTOS, *own, *QUICK, "--out=own.tex", "--home=study")
    run("pdflatex", "-interaction=nonstopmode", "own.tex")


def cluster_job(source: str) -> None:
    swarmlens = install("cluster", source)
    dask, quiet = swarmlens.with_name("dask"), ("--host=127.0.0.1", "--no-dashboard")
    quiet += ("--dashboard-address=127.0.0.1:0",)
    run(swarmlens.with_name("python"), "-c", "import psycopg")
    server = (f"{swarmlens}-search-server", FREE_PORT, "--home=on-dask", "--dask")
    with (
        listening(dask, "scheduler", "--port=0", *quiet, words="Scheduler at:") as scheduler,
        listening(dask, "worker", scheduler, "--no-nanny", *quiet, words="Registered to:"),
        listening(*server, scheduler) as address,
    ):
        run(swarmlens, "search", PHOTOS, *QUICK, "--server", address)


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch, chdir(scratch):
        run("git", "clone", "--quiet", ROOT, clone := Path("clone").absolute())
        run(UV, "build", "--wheel", "--python", sys.executable, clone)
        sources = {"wheel": next(clone.glob("dist/*.whl")).as_uri(), "git": f"git+{clone.as_uri()}"}
        for kind, source in sources.items():
            print(kind, flush=True)
            Path(kind).mkdir()
            with chdir(kind):
                for job in (camera_users_job, researchers_job, cluster_job):
                    job(source)
        for extra in ("pi", "camera", "serve"):
            pins = run(
                *(UV, "pip", "compile", clone / "pyproject.toml", "--extra", extra),
                *("--python-platform=aarch64-manylinux_2_40", "--python-version", PYTHON_OF_A_PI),
                "--only-binary=:all:",
            )
            print(f"[{extra}] resolves to {pins.count('==')} wheels for aarch64")


if __name__ == "__main__":
    main()
