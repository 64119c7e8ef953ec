"""Spaces and methods that users declare in a file."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import failure, json_lines, run
from swarmlens import SearchClient, SearchSpec, Trial, errors
from swarmlens.api.conversion import to_plain
from swarmlens_search.class_files import ClassFile
from swarmlens_search.families import OWN
from swarmlens_search.families.own import conformance
from swarmlens_search.families.own.loading import SpaceCatalogue
from swarmlens_search.families.own.space import space_in
from swarmlens_search.families.weights import Weights
from swarmlens_search.jobs.searches import specs
from swarmlens_search.methods.method import Axis
from swarmlens_search.plans.catalogue import PlanCatalogue

EXAMPLE = Path(__file__).parents[1] / "examples/separable.py"
FIREFLY = EXAMPLE.with_name("firefly.py")
SMALL = """
import keras
import numpy as np
from swarmlens_search.families.own import Choice, Integer, KerasSpace, Real

class Block(keras.layers.Layer):
    def __init__(self, **options):
        super().__init__()
        self.parts = [keras.layers.Conv2D(4, 3, **options), keras.layers.BatchNormalization()]

    def call(self, x, training=False):
        return self.parts[1](self.parts[0](x), training=training)

class Small(KerasSpace):
    hyperparameters = {DECLARED}
    image_size = 8

    def build(self, image, values):
        return BUILT
"""
POOLED = "keras.layers.GlobalAveragePooling2D()(Block({})(image))"


def small(declared='"l2": Choice(0.0, 1.0)', built=None):
    return SMALL.replace("DECLARED", declared).replace("BUILT", built or POOLED.format(""))


def space_of(source):
    return space_in(ClassFile("small.py", "Small", source.encode()))()


@given(st.lists(st.floats(0, 1), min_size=5, max_size=5))
def test_every_point_gives_a_candidate_that_is_stored_without_its_source(point):
    kind = SpaceCatalogue([f"{EXAMPLE}:Separable"]).get("separable")
    space = kind(kind.Settings.model_validate({"blocks": "2..3", "filters": "32, 8"}))
    assert space.axes() == (Axis(2), Axis(2), Axis(2, ordered=False), Axis(), Axis())
    candidate = space.decode(point)
    values = dict(candidate.values)
    assert (values["blocks"], values["filters"]) in {(2, 8), (2, 32), (3, 8), (3, 32)}
    assert 0.001 <= candidate.learning_rate == values["learning_rate"] <= 0.03
    stored = json.dumps(to_plain(candidate))
    assert "import" not in stored
    again = space.candidate_of(Trial("", 0, "", 0, (), {}, "", 1, 0, candidate=stored))
    assert (again, again.file) == (candidate, candidate.file)


def test_an_installed_space_is_read_without_tensorflow(tmp_path):
    (tmp_path / "smalls.py").write_text(small(), "utf-8-sig", newline="\r\n")
    (tmp_path / "smalls-1.dist-info").mkdir()
    (tmp_path / "smalls-1.dist-info/METADATA").write_text("Name: smalls\nVersion: 1\n")
    (tmp_path / "smalls-1.dist-info/entry_points.txt").write_text(
        "[swarmlens.spaces]\nsmall = smalls:Small\n"
    )
    script = (
        "from swarmlens_search.families.own.loading import SpaceCatalogue as S;"
        "print(*S().get('small').genes, 'tensorflow' in sys.modules)"
    )
    script = f"import sys; sys.path.append({str(tmp_path)!r}); {script}"
    assert subprocess.check_output([sys.executable, "-c", script]) == b"l2 False\n"


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        ("", "one or more"),
        ('"n": (1, 3)', "must be an Integer"),
        ('"n": Integer(3, 1)', "low <= high"),
        ('"n": Real(0, 1, log=True)', "log scale"),
        ('"n": Choice([1, 2])', "Choice takes"),
        ('"image_size": Choice(8, 16)', "cannot be called"),
        ('"epochs": Integer(0, 3)', "epochs=0"),
        ('"c1": Integer(8, 16)', "also a setting of the method"),
    ],
)
def test_a_faulty_declaration_is_named(tmp_path, declared, message):
    (tmp_path / "small.py").write_text(small(declared))
    plans = PlanCatalogue(spaces=SpaceCatalogue(any_file=True))
    with pytest.raises(errors.InvalidInputError, match=message):
        specs.completed(SearchSpec(space=f"{tmp_path}/small.py:Small", method="pso"), plans)


def test_the_checks_pass_a_good_space_whose_penalties_count():
    space = space_of(
        small(built=POOLED.format("kernel_regularizer=keras.regularizers.L2(values['l2'])"))
    )
    conformance.learns_and_repeats_with_its_seed(space)
    trained = (OWN.train(*conformance._job(space, [gene], 400)) for gene in (0, 1))
    free, held = (abs(Weights.load(one.weights).arrays[0]).mean() for one in trained)
    assert held < 0.8 * free


@pytest.mark.parametrize(
    ("check", "built", "message"),
    [
        (0, "image", "pool or flatten"),
        (0, POOLED.format("dilation_rate=1 + 9 * int(values['l2'])"), "l2 1.0.* in line 12"),
        (
            1,
            POOLED.format(
                "kernel_initializer=keras.initializers.Constant(np.random.default_rng().random())"
            ),
            "other weights",
        ),
        (1, "0 * " + POOLED.format(""), "cannot tell dark"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*unbuilt state")
def test_each_check_catches_its_fault(check, built, message):
    with pytest.raises(errors.SwarmlensError, match=message):
        conformance.CHECKS[check](space_of(small(built=built)))


@pytest.mark.parametrize("option", [f"--space={EXAMPLE}:Separable", f"--method={FIREFLY}:Firefly"])
def test_a_shared_server_runs_no_file(stripes, search_server, option):
    server = ("--server", search_server.address)
    assert "runs no file" in failure("compare", stripes, "--method=pso", option, *server)


def test_both_examples_are_compared_at_home_and_the_reports_outlast_their_files(stripes, tmp_path):
    space_file = shutil.copy(EXAMPLE, tmp_path / "My space.py")
    method_file = shutil.copy(FIREFLY, tmp_path / "mine.py")
    command = ("compare", stripes, "--space=My space.py:Separable", "--runs=1", "--trials=1")
    command += ("--method=mine.py:Firefly,agents=1", "--name=own", "--home=home")
    command += ("--set=image_size=12", "--set=blocks=1", "--set=epochs=80")
    with SearchClient.at_home(tmp_path / "home") as client:
        (estimate,) = json_lines(*command, "--estimate", cwd=tmp_path)
        assert estimate["estimated_seconds"] > 0
        assert client.comparisons.all() == []
        assert not list(tmp_path.glob("home/searches/*"))

        (result,) = json_lines(*command, cwd=tmp_path)
        search, summary = client.get_search("own-0"), result["tables"]["summary"]
        assert search.spec.settings["agents"] == "1"
        assert [row["method"] for row in summary] == ["firefly(agents=1)", "random"]
        assert summary[0]["mean"] == search.test.balanced_accuracy > 0.9
        assert "told the balanced accuracy" in result["notes"]["Methods and data"][0]
        assert "firefly(agents=1) v. random" in run("list", "--home=home", cwd=tmp_path).stdout
        assert "firefly" in (tmp_path / "own.html").read_text()

        again = client.comparisons.create(client.comparisons.get("own").spec)
        method_file.write_text(FIREFLY.read_text() + "# changed\n")
        with pytest.raises(errors.SwarmlensError, match="method's file has changed"):
            client.comparisons.wait(again.name)
        space_file.write_text(EXAMPLE.read_text() + "# changed\n")
        assert b"the layers of Separable, blocks 1" in client.report("own-0", "json")
        with pytest.raises(errors.SwarmlensError, match="space's file has changed"):
            client.wait(client.create_search(search.spec).name)
