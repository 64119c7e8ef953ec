"""A comparison on benchmarks. Each pair, with all its methods, is one job for a worker."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from pathlib import Path

from swarmlens.api.conversion import from_plain, to_plain
from swarmlens.api.names import method_label
from swarmlens.api.records import ComparisonSpec, SearchSpec
from swarmlens.errors import InvalidInputError, SwarmlensError
from swarmlens.system.extras import require_extra
from swarmlens_search.benchmarks import running
from swarmlens_search.benchmarks.catalogue import BENCHMARKS, expanded
from swarmlens_search.class_files import ClassFile
from swarmlens_search.jobs.comparisons import design
from swarmlens_search.jobs.comparisons.entrants import Entrant, with_control
from swarmlens_search.jobs.searches import specs
from swarmlens_search.methods.loading import MethodCatalogue, method_in
from swarmlens_search.methods.method import Method
from swarmlens_search.settings import default_texts, read_settings

MAX_RUNS = 100_000  # of all methods and benchmarks together
MAX_TRIALS = 100_000


@dataclass(frozen=True)
class PairJob:
    benchmark: str
    run: int
    spec: ComparisonSpec
    # These are listed by entrant.
    settings: dict[str, dict[str, str]]
    files: dict[str, ClassFile | None]


@dataclass(frozen=True)
class Pair:
    benchmark: str
    run: int
    # They are in the order of the comparison's methods.
    outcomes: tuple[running.Outcome, ...]


def completed(spec: ComparisonSpec, methods: MethodCatalogue) -> ComparisonSpec:
    """Checks the request, adds the control, and writes out every benchmark's settings."""
    shared = spec.search
    _require_no_training(spec)
    specs.require_one_budget(shared)
    benchmarks, entrants = expanded(spec.benchmarks), with_control(spec.methods)
    require_extra("benchmarks", "a comparison on benchmarks")
    kinds = list(dict.fromkeys(BENCHMARKS[name].Settings for name in benchmarks))
    known = ["iterations", *(key for kind in kinds for key in kind.model_fields)]
    for entrant in entrants:
        kind = _method(methods, entrant.method).Settings
        specs.require_known(entrant.settings, list(kind.model_fields), method_label(entrant.method))
        read_settings(kind, shared.settings | entrant.settings)
        known += kind.model_fields
    specs.require_known(shared.settings, known, "this comparison")
    for of_benchmark in kinds:
        read_settings(of_benchmark, shared.settings)

    runs = spec.runs or design.DEFAULT_RUNS
    if not 1 <= runs * len(entrants) * len(benchmarks) <= MAX_RUNS:
        raise InvalidInputError(f"a comparison on benchmarks takes 1 to {MAX_RUNS:,} runs in all")
    shared = design.with_one_budget(shared, shared.settings)
    if not 1 <= (shared.trials or 0) <= MAX_TRIALS:
        raise InvalidInputError(f"a run takes 1 to {MAX_TRIALS:,} trials")
    defaults = {key: text for kind in kinds for key, text in default_texts(kind).items()}
    shared = replace(shared, settings=defaults | shared.settings)
    return ComparisonSpec(shared, tuple(map(str, entrants)), (), runs, benchmarks)


def settings_by_method(spec: ComparisonSpec, methods: MethodCatalogue) -> dict[str, dict[str, str]]:
    by_method = {}
    for text in spec.methods:
        entrant = Entrant.parse(text)
        kind = _method(methods, entrant.method).Settings
        shared = {key: v for key, v in spec.search.settings.items() if key in kind.model_fields}
        by_method[text] = default_texts(kind) | shared | entrant.settings
    return by_method


def run_pair(job: PairJob) -> Pair:
    """Runs in a worker."""
    shared, kind = job.spec.search, BENCHMARKS[job.benchmark]
    seed = (shared.seed + job.run) % 2**32
    benchmark = kind(job.benchmark, read_settings(kind.Settings, shared.settings), seed)
    outcomes = []
    for text in job.spec.methods:
        file = job.files[text]
        method = method_in(file) if file else _method(MethodCatalogue(), Entrant.parse(text).method)
        settings = read_settings(method.Settings, job.settings[text])
        try:
            outcomes.append(running.run(method, settings, benchmark, shared.trials or 0))
        except Exception as error:
            cause = error if isinstance(error, SwarmlensError) else repr(error)
            raise SwarmlensError(
                f"{method_label(text)} failed in run {job.run} on {job.benchmark}: {cause}"
            ) from error
    return Pair(job.benchmark, job.run, tuple(outcomes))


class PairLog:
    """The finished pairs, a line each. One that a crash tore is skipped, and so runs again."""

    def __init__(self, file: Path) -> None:
        self._file = file

    def add(self, pair: Pair) -> None:
        self._file.parent.mkdir(exist_ok=True)
        with self._file.open("a", encoding="utf-8") as lines:
            lines.write(f"\n{json.dumps(to_plain(pair))}")

    def read(self) -> list[Pair]:
        """Lists each once, by run."""
        pairs = {(pair.run, pair.benchmark): pair for pair in self._whole_lines()}
        return [pairs[key] for key in sorted(pairs)]

    def delete(self) -> None:
        self._file.unlink(missing_ok=True)

    def _whole_lines(self) -> Iterator[Pair]:
        with suppress(FileNotFoundError), self._file.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    yield from_plain(Pair, json.loads(line))


def _method(methods: MethodCatalogue, name: str) -> type[Method]:
    if method := methods.get(name):
        return method
    raise InvalidInputError(
        f"there is no method {name!r} for benchmarks: choose from {', '.join(methods.names())}"
    )


def _require_no_training(spec: ComparisonSpec) -> None:
    bare = replace(spec.search, trials=None, seed=0, settings={})
    given = [f.name for f in fields(bare) if getattr(bare, f.name) != getattr(SearchSpec(), f.name)]
    if given := given + ["test_share"] * bool(spec.test_shares):
        words = given[0].removesuffix("_seconds").replace("_", " ")
        raise InvalidInputError(f"a benchmark trains nothing: leave out the {words}")
