"""The search that a user gets without any option, on real photos and real weights."""

import csv
import io
import shutil

import huggingface_hub.constants
import numpy as np
import pytest
from PIL import Image, ImageOps

from samples import encoded, failure, json_lines, plain, run, write_stripes
from simulated_time import Machine, search_on
from swarmlens import InferenceClient, SearchSpec
from swarmlens.errors import InvalidInputError
from swarmlens.launch import ServerProcess
from swarmlens_core.model_file import Classifier

# With a number of trials and no time, no network is trained, and so a test is quick.
QUICK = ("--trials=12", "--set=networks=mobilenetv3-large@160")


@pytest.fixture(scope="module")
def there(search_server):
    return "--server", search_server.address


@pytest.fixture(scope="module")
def flowers(real_data):
    return real_data("photos") / "flowers"


def copied(source, target, labels):
    for label in labels:
        shutil.copytree(source / label, target / label)
    return target


def accuracies(model, data):
    with ServerProcess("inference", model) as server:
        (result,) = json_lines("evaluate", data, "--server", server.address)
    return result["accuracy"], {c["label"]: c["recall"] for c in result["classes"]}


@pytest.fixture(scope="module")
def four_flowers(flowers, there, tmp_path_factory):
    """A search without tulips, in which one daisy is filed under roses."""
    folder = tmp_path_factory.mktemp("four")
    labels = ["daisy", "dandelion", "roses", "sunflowers"]
    data = copied(flowers / "given", folder / "photos", labels)
    sorted((data / "daisy").iterdir())[0].rename(data / "roses" / "stray.jpg")
    (search,) = json_lines("search", data, *QUICK, *there, "--out", folder / "m.onnx")
    return search, folder / "m.onnx", labels


def test_few_photos_are_cross_validated_and_all_learnt(four_flowers, flowers, there, tmp_path):
    search, model, labels = four_flowers
    test, stored = search["test"], Classifier(model.read_bytes()).model
    assert (search["folds"], test["images"], search["data"]["train"]) == (12, 120, 120)
    assert (stored.folds, stored.test.accuracy) == (12, search["test_accuracy"])
    assert "ImageNet" in stored.terms
    assert "roses/stray.jpg" in [image["path"] for image in search["suspects"]]
    assert len(search["suspects"]) < 8
    unseen, _ = accuracies(model, copied(flowers / "unseen", tmp_path, labels))
    assert min(unseen, 0.95) > test["accuracy"] > 0.75
    shown = run("watch", search["name"], *there).stdout
    assert "cross-validated accuracy" in shown
    assert "terms: timm/mobilenetv3_large" in shown


def test_the_report_lists_the_mistakes_and_says_what_to_do(four_flowers, searches):
    search = four_flowers[0]
    page = searches.report(search["name"]).decode()
    table = searches.report(search["name"], "csv", "mistakes").decode("utf-8-sig")
    mistakes = list(csv.DictReader(io.StringIO(table)))
    assert len(mistakes) == round(120 * (1 - search["test_accuracy"]))
    assert {"path": "roses/stray.jpg", "label": "roses"}.items() <= next(
        row.items() for row in mistakes if row["suspected"] == "daisy"
    )
    for text in ("120 images of daisy", "Next: check the label", f" {len(mistakes)}, as the"):
        assert text in page


def test_other_things_and_blank_frames_are_unknown(four_flowers, flowers):
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    blanks = [*(plain((level,) * 3) for level in (0, 128, 255)), encoded(noise)]
    others = sorted(flowers.parent.glob("[st]*/given/*/*"))[::12]
    own = sorted((flowers / "unseen" / "daisy").iterdir())
    with (
        ServerProcess("inference", four_flowers[1]) as server,
        InferenceClient(server.address) as client,
    ):
        blank, other, daisies = (
            [verdict.predictions[0] for verdict in client.classify_many(some)]
            for some in (blanks, others, own)
        )
    assert all(one.unknown and not one.sure for one in blank)
    assert np.mean([one.sure for one in other]) < 0.1
    assert np.mean([one.unknown for one in daisies]) < 0.15
    assert sum(daisies[0].probabilities.values()) == pytest.approx(1, abs=1e-4)
    assert daisies[0].probabilities[daisies[0].label] == daisies[0].confidence


def test_a_new_class_is_learnt_from_the_file_alone_and_none_is_forgotten(
    four_flowers, flowers, there, tmp_path
):
    tulips, out = copied(flowers / "given", tmp_path / "new", ["tulips"]), tmp_path / "five.onnx"
    (search,) = json_lines("search", tulips, "--from", four_flowers[1], *there, "--out", out)
    before, after = (reference["test_accuracy"] for reference in search["references"])
    assert (before, search["test_accuracy"]) == (0, None)
    accuracy, recalls = accuracies(out, flowers / "unseen")
    assert min(after, accuracy) > 0.75
    assert min(recalls.values()) > 0.6


def test_before_and_after_are_scored_only_on_images_that_neither_model_saw(
    four_flowers, flowers, searches, there, tmp_path
):
    _, model, labels = four_flowers
    data = copied(flowers / "given", tmp_path / "data", labels)
    for label in labels:
        for file in sorted((flowers / "unseen" / label).iterdir())[:5]:
            shutil.copy(file, data / label / f"new-{file.name}")
    (search,) = json_lines("search", data, "--from", model, *there, cwd=tmp_path)
    scored = [image.path for image in searches.list_images(search["name"]) if image.predicted]
    assert 16 <= len(scored) == search["test"]["images"]
    assert all("/new-" in path for path in scored)
    assert [reference["role"] for reference in search["references"]] == ["before", "after"]


@pytest.mark.parametrize("options", [(), ("--test-share=0.3",)])
def test_mirrored_and_cropped_copies_do_not_teach_coin_flips(flowers, there, tmp_path, options):
    rng = np.random.default_rng(0)
    for number, file in enumerate(sorted(flowers.glob("given/*/*"))[::2]):
        photo, folder = Image.open(file), tmp_path / rng.choice(["heads", "tails"])
        folder.mkdir(exist_ok=True)
        crop = ImageOps.crop(photo, (photo.width // 7, photo.height // 9, 0, 0))
        for kind, copy in enumerate((photo, ImageOps.mirror(photo), crop, ImageOps.mirror(crop))):
            copy.save(folder / f"{rng.integers(1e9)}x{number}y{kind}.jpg")
    quick = ("--trials=2", "--set=networks=mobilenetv3-small@128")
    (search,) = json_lines("search", tmp_path, *quick, *options, *there, cwd=tmp_path)
    assert search["test_accuracy"] < 0.72
    assert bool(search["folds"]) == (search["test"]["images"] == 300) == (not options)
    assert len({image["group"] for image in json_lines("images", search["name"], *there)}) == 75


def test_boxes_are_learnt_and_scored_as_crops(flowers, there, tmp_path):
    daisies, roses = (sorted((flowers / "given" / name).iterdir()) for name in ("daisy", "roses"))
    (tmp_path / "classes.txt").write_text("daisy\nrose\n")
    for number, pair in enumerate(zip(daisies[:15], roses, strict=False)):
        photo, sides = Image.new("RGB", (256, 128)), (number % 2, 1 - number % 2)
        for file, side in zip(pair, sides, strict=True):
            photo.paste(Image.open(file).resize((128, 128)), (128 * side, 0))
        photo.save(tmp_path / f"{number}.jpg")
        boxes = (f"{label} {0.25 + side / 2} 0.5 0.5 1\n" for label, side in enumerate(sides))
        (tmp_path / f"{number}.txt").write_text("".join(boxes))
    out = tmp_path / "m.onnx"
    (search,) = json_lines("search", tmp_path, *QUICK, *there, "--out", out)
    assert (search["test"]["images"], search["test_accuracy"] > 0.8) == (30, True)
    assert accuracies(out, tmp_path)[0] == 1


@pytest.fixture
def offline(tmp_path, monkeypatch):
    """It holds for this process, and for those that it starts."""
    for name, value in (("HF_HUB_CACHE", str(tmp_path / "empty")), ("HF_HUB_OFFLINE", True)):
        monkeypatch.setattr(huggingface_hub.constants, name, value)
        monkeypatch.setenv(name, str(value))


def test_without_network_or_cache_frozen_networks_are_refused(offline, stripes, tmp_path):
    with ServerProcess("search", "--home", tmp_path) as server:
        refusal = failure("search", stripes, "--space=pretrained", "--server", server.address)
    assert "could not be fetched" in refusal


@pytest.mark.long
def test_without_network_or_cache_it_trains_from_scratch_and_says_why(
    offline, stripes, tmp_path, monkeypatch
):
    spec, machine = SearchSpec(time_limit_seconds=45), Machine(lambda now: 5e9)
    search, trials, seconds = search_on(machine, stripes, spec, tmp_path, monkeypatch)
    assert search.warnings[0].startswith("it was trained from scratch, because timm/")
    assert (search.best.stage, search.terms, search.folds) == ("compact final", "", 4)
    assert sorted(fold for trial in trials for fold in trial.folds) == list(range(1, 13))
    assert (search.test.images, search.test.accuracy > 0.9) == (80, True)
    assert (seconds <= 45, search.cuts) == (True, ())


def write_recordings(folder):
    """Four classes in three groups each, so that every quarter of the folds lacks a class."""
    rows = ["path,label,group"]
    for seed, tint in enumerate(("pale", "red")):
        for file in sorted(write_stripes(folder / tint, 18, seed).glob("*/*")):
            pixels = np.asarray(Image.open(file)) // np.uint8([1, 1 + 3 * seed, 1 + 3 * seed])
            Image.fromarray(pixels).save(file)
            label = f"{tint} {file.parent.name}"
            rows.append(f"{file.relative_to(folder)},{label},{label} {int(file.stem) % 3}")
    (folder / "manifest.csv").write_text("\n".join(rows))
    return folder


@pytest.mark.long
def test_under_a_tight_size_limit_a_taught_network_is_delivered_even_if_the_machine_slows(
    tmp_path, monkeypatch
):
    data = write_recordings(tmp_path / "data")
    spec = SearchSpec(time_limit_seconds=45, max_size_bytes=150_000)
    # The four folds are done by then, and only the training on all the images is left.
    machine = Machine(lambda now: 5e9 if now < 19 else 5e8)
    search, trials, seconds = search_on(machine, data, spec, tmp_path, monkeypatch)
    assert "taught by mobilenetv3" in search.best.description
    assert "learnt from the answers of other networks" in search.terms
    assert (search.size_bytes <= 150_000, search.folds, seconds <= 45) == (True, 4, True)
    assert (search.best, trials[-1].stage) == (trials[0], "compact final")
    assert search.cuts[0].startswith("time ran out, so the model has learnt from only three")
    model = tmp_path / search.name / "model.onnx"
    assert max(Classifier(model.read_bytes()).model.sure_thresholds) < 1
    assert accuracies(model, data)[0] > 0.9


@pytest.mark.long
def test_a_search_that_is_resumed_with_no_time_left_delivers_a_network_of_its_folds(
    offline, stripes, tmp_path, monkeypatch
):
    spec = SearchSpec(time_limit_seconds=45, max_size_bytes=150_000)
    machine = Machine(lambda now: 5e9)

    def is_at_its_end(search):
        has_folds = search.activity == "training on all the images"
        machine.now += 40 * has_folds
        return has_folds

    search, trials, _ = search_on(machine, stripes, spec, tmp_path, monkeypatch, is_at_its_end)
    assert (search.best, search.test.accuracy > 0.9) == (trials[0], True)
    assert search.warnings[0].startswith("it had no teacher, because timm/")


def test_a_cancelled_search_resumes_to_the_same_end_and_its_front_downloads(
    stripes, searches, tmp_path
):
    spec = SearchSpec(trials=40, settings={"networks": "mobilenetv3-small@64"})
    whole, halted = (searches.start_search(stripes, spec).name for _ in range(2))
    next(searches.watch_trials(halted, after=5))
    searches.cancel_search(halted)
    searches.resume_search(halted)
    one, other = (searches.wait(name) for name in (whole, halted))
    assert (one.best.candidate, one.test) == (other.best.candidate, other.test)
    for model in searches.list_front(halted):
        searches.download_model(halted, tmp_path / "m.onnx", trial=model.trial.number)
        assert Classifier((tmp_path / "m.onnx").read_bytes()).model.labels == ("across", "down")


@pytest.mark.parametrize(
    ("space", "settings"),
    [
        ("compact", {"epochs": "8"}),
        ("fine-tuned", {"backbone": "mobilenetv3-small", "side": "32", "epochs": "4"}),
    ],
)
@pytest.mark.long
def test_a_trained_network_learns_a_new_class_beside_the_old(
    stripes, searches, tmp_path, space, settings
):
    old, new = tmp_path / "old.onnx", write_stripes(tmp_path / "new", seed=1)
    searches.search(stripes, SearchSpec(space=space, trials=1, settings=settings), out=old)
    (new / "noise").mkdir()
    for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (40, 24, 24, 3))):
        (new / "noise" / f"{number}.png").write_bytes(encoded(np.uint8(pixels), "PNG"))
    spec, start = (
        SearchSpec(settings={"images": "1500" if space == "compact" else "1"}),
        old.read_bytes(),
    )
    search = searches.search(new, spec, start_model=start, out=tmp_path / "new.onnx")
    before, after = (reference.test_accuracy for reference in search.references)
    assert before <= 2 / 3 < 0.9 < after == search.test.accuracy
    shutil.rmtree(new / "down")
    with pytest.raises(InvalidInputError, match="add images of all of those"):
        searches.start_search(new, spec, start_model=start)


@pytest.mark.long
def test_a_contest_that_was_lost_is_not_held_again_for_a_few_more_photos(
    flowers, searches, tmp_path
):
    data = shutil.copytree(flowers / "given", tmp_path / "photos")
    first = searches.search(data, out=tmp_path / "m.onnx")
    for file in sorted(flowers.glob("unseen/roses/*"))[:10]:
        shutil.copy(file, data / "roses")
    second = searches.search(data, out=tmp_path / "m.onnx")
    spaces = [{trial.space for trial in searches.list_trials(s.name)} for s in (first, second)]
    assert spaces == [{"pretrained", "compact"}, {"pretrained"}]
    assert second.data.train == 160


@pytest.mark.long
def test_with_many_digits_a_network_from_scratch_is_chosen_over_frozen_ones(
    real_data, searches, tmp_path
):
    # Against the larger frozen networks it is so close that the machine's speed would decide.
    settings = {"networks": "mobilenetv3-small@96", "rivals": "compact"}
    spec = SearchSpec(time_limit_seconds=90, settings=settings)
    search = searches.search(real_data("digits"), spec, out=tmp_path / "m.onnx")
    frozen = [t for t in searches.list_trials(search.name) if t.space == "pretrained"]
    assert (search.best.space, search.folds) == ("compact", 0)
    assert frozen
    assert search.test.accuracy > 0.98
