"""Times studies on a table, and judges the swarm `guided` where it was not designed.

python benchmarks/methods.py speed | tables | functions | papers [--runs N]
"""

import argparse
import tempfile
import time
from statistics import geometric_mean

from harness import BUILD, HERE, swarmlens
from swarmlens_search.benchmarks.catalogue import expanded

SWARMS = ["pso", "gwo", "woa", "bat", "bees"]
TEN = [*SWARMS, "guided", "evolution", "de", "cma-es", "tpe"]
# Each peer is told every score before its next proposal, which suits it best.
PEERS = ["tpe,agents=1", "evolution,agents=1", "pso"]


def compare(name: str, benchmarks: list[str], methods: list[str], runs: int, *more: str) -> dict:
    """Each study starts its own server, and writes its page."""
    BUILD.mkdir(parents=True, exist_ok=True)
    arguments = [*(f"--benchmark={one}" for one in benchmarks), *(f"--method={m}" for m in methods)]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        began = time.monotonic()
        out = BUILD / f"{name}.html"
        result = swarmlens(
            "compare", *arguments, "--runs", runs, "--home", home, "--out", out, *more
        )
    print(f"\n{name}: {result['trials']:,} trials in {time.monotonic() - began:.1f} s; see {out}")
    return result["tables"]


def held_out(*suites: str) -> list[str]:
    designed_on = (HERE / "swarm_design.txt").read_text().splitlines()
    return [name for name in expanded(suites) if name not in designed_on]


def against(first: str, tables: dict) -> None:
    """Prints its mean regret over each other method's, with Holm's p."""
    ratios: dict[str, list[float]] = {}
    for row in tables["regrets"]:
        name = row.pop("benchmark")
        key = name.replace("/", "-")
        distinct = {one["method"]: one["distinct trials"] for one in tables[f"summary-{key}"]}
        print(f"{name}: {first} {row[first]:.3g} ({distinct[first]:.0f} distinct)")
        for other, p in holm_ps(first, tables[f"wilcoxon-{key}"]).items():
            ratios.setdefault(other, []).append(row[first] / row[other])
            print(
                f"  {other:22}{row[other]:<10.3g}ratio {ratios[other][-1]:.2f}  p {p:<9.2g}"
                f"{distinct[other]:.0f} distinct"
            )
    for other, p in holm_ps(first, tables["wilcoxon"]).items():
        print(f"all, against {other}: ratio {geometric_mean(ratios[other]):.2f}, p {p:.2g}")
    for row in tables["summary"]:
        print(f"{row['method']}: mean rank {row['mean rank by benchmark']:.2f}")


def holm_ps(method: str, tests: list[dict]) -> dict[str, float]:
    own = (test for test in tests if method in (test["first"], test["second"]))
    return {t["second" if t["first"] == method else "first"]: t["Holm p"] for t in own}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=("speed", "tables", "functions", "papers"))
    parser.add_argument("--runs", type=int)
    asked = parser.parse_args()
    if asked.study == "speed":
        compare("five-swarms", ["nasbench201/cifar100"], SWARMS, asked.runs or 100)
        tables = compare("ten-methods", ["nasbench201/cifar100"], TEN, asked.runs or 100)
        for row in tables["summary"]:
            own = [run for run in tables["runs"] if run["method"] == row["method"]]
            each = 1000 * sum(run["seconds"] for run in own) / sum(run["proposals"] for run in own)
            print(f"  {row['method']:10} regret {row['mean']:.2f}, {each:.2f} ms a proposal")
    elif asked.study == "tables":
        names = held_out("nasbench201", "hpolib", "hpobench")
        against("guided", compare("tables", names, ["guided", *PEERS], asked.runs or 200))
    elif asked.study == "functions":
        methods = ["guided", *PEERS, "cma-es"]
        against("guided", compare("functions", held_out("bbob"), methods, asked.runs or 20))
    else:
        for free in (0, 10):
            setting = f"--set=free_repeats={free}"
            tables = compare(f"papers-{free}", ["nasbench201"], SWARMS, asked.runs or 200, setting)
            against("random", tables)
            for test in tables["wilcoxon"]:
                print("{first} - {second}: {lead:+.2f}, p {Holm p:.2g}".format_map(test))


if __name__ == "__main__":
    main()
