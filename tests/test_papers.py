"""The hybrid, the screening, comparisons, reports and operators' methods, on real servers."""

import csv
import io
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from samples import TINY, TINY_SECTIONS, TINY_SPACE, failure, run, write_stripes
from searching import FROZEN
from swarmlens import ComparisonSpec, SearchClient, SearchSpec, errors
from swarmlens.api.records import CurvePoint, FrontModel, Search, SearchState, Trial, TrialState
from swarmlens.launch import ServerProcess
from swarmlens_search.families.pretrained.space import PretrainedSpace
from swarmlens_search.jobs.searches import specs
from swarmlens_search.plans.catalogue import PlanCatalogue
from swarmlens_search.reports.evidence import Evidence
from swarmlens_search.reports.rendering import render
from swarmlens_search.reports.search_report import search_report

FIREFLY = Path(__file__).parents[1] / "examples/firefly.py"
SMALL_HYBRID = TINY_SECTIONS | {
    **{"depth": "1", "startup_trials": "2", "agents": "2", "bayes_trials": "4", "retrainings": "1"},
    **{"scouts": "2", "sites": "1", "elite_recruits": "2", "search_l2_factors": "true"},
}
SHARED = {key: value for key, value in TINY.items() if key != "stop_when_perfect"}


def tables(client, name):
    return json.loads(client.report(name, "json"))["tables"]


def test_the_hybrid_is_one_resumable_search_with_a_three_way_table(searches, stripes):
    name = searches.start_search(
        stripes, SearchSpec(preset="bees-paper", settings=SMALL_HYBRID)
    ).name
    first = next(search for search in searches.watch(name) if search.estimated_seconds)
    assert first.trials == 0
    next(search for search in searches.watch(name) if search.activity == "bees")
    searches.cancel(name)
    searches.resume(name)
    search, trials = searches.wait(name), searches.list_trials(name)

    assert [t.stage for t in trials] == ["plain", *["bayes"] * 4, "retrained", *["bees"] * 5]
    best_of_bayes = min(trials[1:5], key=lambda t: (-t.validation_accuracy, t.validation_loss))
    assert all(trial.point[:4] == best_of_bayes.point[:4] for trial in trials[5:])
    assert not any("factor" in key for trial in trials[:6] for key in trial.hyperparameters)
    assert all({"rate_factor_4", "l2_factor_1"} <= set(t.hyperparameters) for t in trials[6:])
    assert search.best.stage in ("bayes", "bees")
    rows = {row["network"]: row for row in tables(searches, name)["hybrid"]}
    assert list(rows) == ["plain", "bayesian", "hybrid", "retrained"]
    assert rows["bayesian"]["trial"] == best_of_bayes.number
    assert (rows["hybrid"]["trial"], rows["hybrid"]["test"]) == (
        search.best.number,
        search.test.accuracy,
    )


@pytest.mark.long
def test_the_screening_trains_the_papers_array(searches, search_server, stripes, tmp_path):
    settings = [f"--set={key}={value}" for key, value in TINY_SECTIONS.items()]
    arguments = (
        "--method=taguchi",
        "--name=screen",
        "--time=1h",
        "--server",
        search_server.address,
    )
    done = run("search", stripes, *arguments, *settings, cwd=tmp_path, check=True)
    assert "Analysis of variance" in done.stdout
    genes = ("depth", "learning_rate", "momentum", "l2")
    runs = [tuple(map(t.hyperparameters.get, genes)) for t in searches.list_trials("screen")]
    assert (runs[3], runs[7], runs[8]) == (
        (2, 0.01, 0.9, 5e-4),
        (3, 0.055, 0.88, 5e-4),
        (3, 0.1, 0.9, 1e-10),
    )


def test_a_report_keeps_labels_as_text_and_shows_the_mistakes(searches, search_server, tmp_path):
    data = write_stripes(tmp_path / "data")
    for number in range(15):  # wrong labels, so that there are mistakes to show
        (data / f"across/{number}.png").rename(data / f"down/wrong{number}.png")
    (data / "across").rename(data / "=<script>$x^$")
    spec = SearchSpec(space=TINY_SPACE, trials=3, settings=TINY)
    search = searches.wait(searches.start_search(data, spec).name)
    server = ("--server", search_server.address)
    for file, options in (("r.html", ()), ("r.csv", ()), ("c.csv", ("--table", "confusion-test"))):
        run("report", search.name, "--out", tmp_path / file, *options, *server, check=True)

    page = (tmp_path / "r.html").read_text()
    assert "<script" not in page
    assert "=&lt;script&gt;" in page
    assert all(source.startswith("data:") for source in re.findall(r'(?:src|href)="([^"]*)', page))
    assert (
        page.count("data:image/jpeg") == round((1 - search.test.accuracy) * search.test.images) > 0
    )
    assert page.count("data:image/svg") == 5
    assert len(list(csv.DictReader(io.StringIO((tmp_path / "r.csv").read_text("utf-8-sig"))))) == 3
    header, first, _ = csv.reader(io.StringIO((tmp_path / "c.csv").read_text("utf-8-sig")))
    assert header[1] == first[0] == "'=<script>$x^$"
    scores = {row["part"]: row for row in tables(searches, search.name)["scores"]}
    assert scores["validation"]["accuracy"] == search.best.validation_accuracy
    assert scores["train"]["images"] == search.data.train
    assert "choose from" in failure(
        "report", search.name, "--out", tmp_path / "x.csv", "--table=x", *server
    )


def test_a_default_searchs_report_tells_its_frozen_winner_from_the_other_trials():
    space, curve = PretrainedSpace(), (CurvePoint(1, 0.7, 0.5),)
    point = tuple(space.even_points()[0])
    scores = {"state": TrialState.SUCCEEDED, "validation_loss": 1, "parameters": 9}
    tried = Trial("", 0, "search", 0, point, {"seed": 7}, "", 1, 0, space="pretrained", **scores)
    winner = replace(tried, number=1, stage="fit", validation_accuracy=0.8)
    rival = replace(winner, number=2, point=(), space="compact", curve=curve, folds=(1,))
    trials = [replace(tried, validation_accuracy=0.9), winner, rival]
    front = [FrontModel(trial, 1.0, 1, trial is winner) for trial in trials[:2]]
    search = Search(
        name="s", spec=SearchSpec(), state=SearchState.RUNNING, create_time=None, best=winner
    )
    report = search_report(search, trials, space, Evidence(front=front))
    assert [line.label for line in report.figures["training-loss"].lines] == ["trial 2, compact"]
    found = json.loads(render(report, "json", ""))["tables"]
    assert [row["trial"] for row in found["latency"]] == [1]
    last = found["trials"][2]
    assert (last["space"], last["seed"], last["seed (hyperparameter)"]) == ("compact", 0, 7)


def test_a_comparison_is_paired_and_equal_and_survives_a_crash(stripes, tmp_path):
    arguments = ("search", "--home", tmp_path, "--workers", "2", "--method", f"{FIREFLY}:Firefly")
    with ServerProcess(*arguments) as server, SearchClient(server.address) as client:
        settings = {"networks": FROZEN["networks"], "agents": "2", "jitter": "0.2"}
        dataset = client.upload_dataset(stripes).name
        shared = SearchSpec(dataset, space="pretrained", trials=3, settings=settings)
        created = client.comparisons.create(
            ComparisonSpec(shared, ("firefly",), (0.2, 0.5), 2), name="cmp"
        )
        assert (created.spec.methods, created.planned_trials) == (("firefly", "random"), 24)
        assert created.smallest_p == 0.125
        next(one for one in client.comparisons.watch("cmp") if one.searches >= 1)
        assert client.cancel("cmp").state == "CANCELLED"
        client.resume("cmp")
        next(one for one in client.comparisons.watch("cmp") if one.searches >= 3)
        server.process.kill()
    with ServerProcess(*arguments) as server, SearchClient(server.address) as client:
        ended = client.comparisons.wait("cmp")
        assert (ended.searches, ended.trials) == (8, 24)
        own = [client.get_search(f"cmp-{number}") for number in range(8)]
        assert [(s.spec.method, s.spec.test_share, s.spec.seed, s.trials) for s in own] == [
            (method, (0.2, 0.5)[seed % 2], seed, 3)
            for seed in range(4)
            for method in ("firefly", "random")
        ]
        splits = [[image.part for image in client.list_images(search.name)] for search in own]
        assert splits[0] == splits[1] != splits[4]
        found = tables(client, "cmp")
        assert found["summary"][0]["mean"] == pytest.approx(
            sum(s.test.accuracy for s in own[::2]) / 4
        )
        assert (len(found["trials"]), len(found["wilcoxon-share-means"])) == (24, 1)
        last = found["trials"][-1]
        assert (last["method"], last["test share"], last["run"]) == ("random", 0.5, 1)
        assert "cannot tell the methods apart" in client.report("cmp").decode()

        assert client.list_searches() == []
        with pytest.raises(errors.NotReadyError, match="part of comparisons/cmp"):
            client.delete("cmp-0")
        with pytest.raises(errors.NotReadyError, match="uses this dataset"):
            client.delete_dataset(shared.dataset)
        client.delete("cmp")
        client.delete_dataset(shared.dataset)
        assert not list((tmp_path / "searches").iterdir())


def test_a_method_from_an_entry_point(tmp_path, monkeypatch):
    shutil.copy(FIREFLY, tmp_path / "lanterns.py")
    (tmp_path / "lanterns-1.dist-info").mkdir()
    (tmp_path / "lanterns-1.dist-info/METADATA").write_text("Name: lanterns\nVersion: 1\n")
    (tmp_path / "lanterns-1.dist-info/entry_points.txt").write_text(
        "[swarmlens.methods]\nlantern = lanterns:Firefly\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    plans = PlanCatalogue()
    spec = SearchSpec(method="lantern", settings={"jitter": "0.1", "agents": "2"})
    assert plans.plan_for(specs.completed(spec, plans)).planned_trials == 22


@pytest.mark.parametrize(
    ("methods", "settings", "message"),
    [
        (("random",), {}, "at least one"),
        (("pso", "taguchi"), {}, "equal budget"),
        (("pso", "ladder"), {}, "equal budget"),
        (("pso", "bayes-bees"), {"replicates": "3"}, "equal budget"),
        (("pso",), {"loudness": "0.1"}, "no setting 'loudness'"),
        (("pso", "PSO"), {}, "two methods are called pso"),
        (("pso,bat",), {}, "not one method"),
        (("pso,epochs=3",), {}, "pso by itself has no setting 'epochs'"),
        (("pso,c1=-1",), {}, "bad setting: c1=-1"),
        (("pso",), {"stop_when_perfect": "true"}, "never stops"),
    ],
)
def test_an_unfair_comparison_is_refused(searches, methods, settings, message):
    with pytest.raises(errors.InvalidInputError, match=message):
        searches.comparisons.create(
            ComparisonSpec(SearchSpec(settings=settings), methods), validate_only=True
        )
