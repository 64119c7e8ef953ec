"""Real servers, real training."""

import shutil
from contextlib import suppress
from dataclasses import replace

import optuna
import psutil
import pytest

from samples import TINY, TINY_SPACE, eventually, plain, write_stripes
from searching import (
    ENDLESS,
    FROZEN,
    is_busy,
    is_gone,
    outcomes,
    start,
    start_frozen,
    until,
    workers_of,
)
from swarmlens import SearchClient, SearchSpec, SearchState, SwarmlensError, errors
from swarmlens.datasets import list_dataset
from swarmlens.launch import ServerProcess
from swarmlens.v1 import search_pb2
from swarmlens_core.model_file import Classifier
from swarmlens_search.methods import METHODS


@pytest.fixture(scope="module")
def finished(search_server, stripes):
    with SearchClient(search_server.address) as client:
        return client.wait(start(client, stripes, method="pso", trials=9, seed=5))


def test_the_winner_is_the_best_on_validation_data_and_is_scored_on_the_rest(searches, finished):
    trials = searches.list_trials(finished.name)
    assert [t.generation for t in trials] == [0, 0, 0, 1, 1, 1, 2, 2, 2]
    best = min(trials, key=lambda t: (-t.validation_accuracy, t.validation_loss))
    assert finished.best == best
    assert (finished.data.train, finished.data.validation, finished.data.test) == (50, 14, 16)
    tested = [image for image in searches.list_images(finished.name) if image.predicted]
    assert {image.part for image in tested} == {"test"}
    assert finished.test.accuracy == sum(i.predicted == i.label for i in tested) / 16 > 0.9


def test_the_model_file_describes_itself(searches, finished, tmp_path):
    searches.download_model(finished.name, tmp_path / "m.onnx")
    model = Classifier((tmp_path / "m.onnx").read_bytes()).model
    assert (model.labels, model.sure_thresholds) == (("across", "down"), (0.8, 0.8))
    assert (model.search, model.seed, model.dataset) == (finished.name, 5, finished.spec.dataset)
    assert model.test == finished.test


def test_optuna_reads_the_study(finished, search_home):
    name, url = finished.name.removeprefix("searches/"), f"sqlite:///{search_home}/searches.db"
    study = optuna.load_study(study_name=name, storage=url)
    assert len(study.trials) == 9
    assert study.best_value == 1 - finished.best.validation_accuracy


def test_trials_can_be_watched_from_any_point_and_listed_in_pages(searches, finished):
    everything = list(searches.watch_trials(finished.name))
    assert sorted(trial.number for trial in everything) == list(range(9))
    assert list(searches.watch_trials(finished.name, after=7)) == everything[7:]
    request = search_pb2.ListTrialsRequest(parent=finished.name, page_size=4)
    assert [len(p.trials) for p in searches._pages(searches._stub.ListTrials, request)] == [4, 4, 1]


@pytest.mark.long
def test_trials_that_have_left_memory_are_read_again(searches, stripes, finished):
    before = searches.list_trials(finished.name), list(searches.watch_trials(finished.name))
    for name in [start_frozen(searches, stripes, trials=1) for _ in range(5)]:
        searches.wait(name)
    assert before[0] == searches.list_trials(finished.name)
    assert before[1] == list(searches.watch_trials(finished.name))


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"pso", "optuna-gp"}))
def test_every_method_runs_to_its_budget(searches, stripes, method):
    settings = FROZEN if method in ("bees", "de", "mealpy") else FROZEN | {"agents": "3"}
    search = searches.wait(start_frozen(searches, stripes, settings, method=method, trials=4))
    assert search.trials == len(searches.list_trials(search.name)) == 4


def test_identical_trials_train_once_and_replicates_do_not(searches, stripes):
    one_network = {"conv_layers": "1", "dense_layers": "1", "filters_1": "8", "neurons_1": "10"}
    settings = TINY | one_network | {"epochs": "2", "batch_size": "8", "replicates": "2"}
    trials = searches.list_trials(searches.wait(start(searches, stripes, settings, trials=4)).name)
    assert [trial.same_as for trial in trials] == [None, None, 0, 1, 0, 1, 0, 1]
    assert trials[6].validation_loss == trials[0].validation_loss != trials[1].validation_loss


@pytest.mark.long
def test_a_perfect_generation_ends_the_search(searches, stripes):
    settings = TINY | {"stop_when_perfect": "true", "epochs": "20"}
    search = searches.wait(start(searches, stripes, settings, trials=30))
    assert (search.trials, search.best.validation_accuracy) == (3, 1)


def test_test_images_steer_nothing(searches, tmp_path):
    write_stripes(tmp_path / "train")
    write_stripes(tmp_path / "test", each=8, seed=1)
    honest = searches.wait(start(searches, tmp_path))
    for old, new in (("across", "x"), ("down", "across"), ("x", "down")):
        (tmp_path / "test" / old).rename(tmp_path / "test" / new)
    swapped = searches.wait(start(searches, tmp_path))
    assert outcomes(searches, swapped.name) == outcomes(searches, honest.name)
    assert swapped.test.accuracy == 1 - honest.test.accuracy


def test_bad_images_are_named_before_any_training(searches, stripes, tmp_path):
    data = shutil.copytree(stripes, tmp_path / "data")
    (data / "down/broken.jpg").write_bytes(b"no image")
    name = start(searches, data, ENDLESS)
    search = until(searches, name, lambda search: search.data)
    searches.delete_search(name)
    assert (search.trials, search.data.skipped) == (0, {"unreadable": 1})
    assert search.data.skipped_images[0].path == "down/broken.jpg"


def test_too_little_time_says_how_much_is_needed(searches, stripes):
    with pytest.raises(SwarmlensError, match=r"no trial can finish.*--time \d+s"):
        searches.wait(start(searches, stripes, time_limit_seconds=0.5))


def test_searches_queue_and_cancelling_kills_their_workers(searches, search_server, stripes):
    first, second = (start(searches, stripes, ENDLESS) for _ in range(2))
    for name in (first, second):
        until(searches, name, lambda search: search.activity == "searching")
    third = start(searches, stripes, trials=1)
    assert searches.get_search(third).state is SearchState.QUEUED
    with pytest.raises(errors.NotReadyError, match="no model"):
        searches.download_model(third, stripes / "never.onnx")
    assert not list(stripes.glob("*never*"))

    assert searches.cancel_search(first).state is SearchState.CANCELLED
    assert searches.wait(third).trials == 1
    busy = eventually(lambda: [w for w in workers_of(search_server) if is_busy(w)])
    searches.cancel_search(second)
    eventually(lambda: all(map(is_gone, busy)))


@pytest.mark.long
def test_a_cancelled_search_resumes_to_the_same_end(searches, stripes, finished):
    name = start(searches, stripes, method="pso", trials=9, seed=5)
    until(searches, name, lambda search: search.trials >= 2)
    searches.cancel_search(name)
    searches.resume_search(name)
    assert searches.wait(name).test == finished.test
    assert outcomes(searches, name) == outcomes(searches, finished.name)


def test_a_killed_worker_costs_no_trial(searches, search_server, stripes, finished):
    name = start(searches, stripes, method="pso", trials=9, seed=5)
    until(searches, name, lambda search: search.trials >= 1)
    for worker in workers_of(search_server):
        with suppress(psutil.NoSuchProcess):
            worker.kill()
    searches.wait(name)
    assert outcomes(searches, name) == outcomes(searches, finished.name)


@pytest.mark.long
def test_a_search_carries_on_after_its_server_ends(searches, stripes, finished, tmp_path):
    name, done = "", []
    for how in ("kill", "terminate"):
        with (
            ServerProcess("search", "--home", tmp_path) as server,
            SearchClient(server.address) as client,
        ):
            name = name or start(client, stripes, method="pso", trials=9, seed=5)
            assert not next(s for s in client.watch(name) if s.trials > len(done)).ended
            done += [t for t in client.list_trials(name) if t.end_time and t not in done]
            family = psutil.Process(server.process.pid).children(recursive=True)
            getattr(server.process, how)()
            eventually(lambda: all(map(is_gone, family)))  # noqa: B023
    with (
        ServerProcess("search", "--home", tmp_path, "--workers", "1") as server,
        SearchClient(server.address) as client,
    ):
        assert client.wait(name).test == finished.test
        assert outcomes(client, name) == outcomes(searches, finished.name)
        assert all(trial in client.list_trials(name) for trial in done)
        assert not any(
            "tensorflow" in m.path for m in psutil.Process(server.process.pid).memory_maps()
        )


def test_creation_is_idempotent_and_deletion_frees_the_disk(searches, search_home, tmp_path):
    dataset = searches.upload_dataset(write_stripes(tmp_path, each=5, seed=9))
    sent = []
    assert searches.upload_dataset(tmp_path, sent.append) == dataset
    assert not sent
    spec = SearchSpec(dataset.name, space=TINY_SPACE, trials=1, settings=TINY)
    created = searches.create_search(spec, name="mine", request_id="r1")
    assert searches.create_search(spec, name="mine", request_id="r1").name == created.name
    with pytest.raises(errors.AlreadyExistsError):
        searches.create_search(spec, name="mine")
    with pytest.raises(errors.InvalidInputError, match="not a valid id"):
        searches.create_search(spec, name="../up")
    with pytest.raises(errors.NotFoundError):
        searches.create_search(replace(spec, dataset="datasets/unknown"))
    searches.wait("mine")
    with pytest.raises(errors.NotReadyError, match="uses this dataset"):
        searches.delete_dataset(dataset.name)

    searches.delete_search("mine")
    searches.delete_dataset(dataset.name)
    assert created.name not in [search.name for search in searches.list_searches()]
    assert dataset not in searches.list_datasets()
    assert not (search_home / created.name).exists()
    assert not (search_home / dataset.name).exists()


def test_an_upload_past_its_deadline_or_cut_short_stores_nothing(searches, tmp_path):
    before, images = searches.list_datasets(), list_dataset(write_stripes(tmp_path, each=3, seed=8))
    with pytest.raises(errors.NotReadyError, match=r"--time \d+s"):
        searches.upload_dataset(images, deadline=0)
    files = [search_pb2.ImageFile(**vars(image.record), data=image.read()) for image in images]
    request = search_pb2.UploadDatasetRequest(files=files, total_files=7)
    with pytest.raises(errors.InvalidInputError, match="6 of 7"):
        searches._call(searches._stub.UploadDataset, iter([request]))
    assert searches.list_datasets() == before


def test_a_foreign_study_is_left_alone(searches, search_home, stripes):
    study = optuna.create_study(study_name="theirs", storage=f"sqlite:///{search_home}/searches.db")
    study.optimize(lambda trial: 1, n_trials=1)
    with pytest.raises(errors.AlreadyExistsError, match="another study"):
        searches.start_search(stripes, SearchSpec(), name="theirs")


def test_one_class_or_two_spellings_of_it_are_refused(searches, tmp_path):
    (tmp_path / "only").mkdir()
    (tmp_path / "only/1.jpg").write_bytes(plain("red"))
    with pytest.raises(errors.InvalidInputError, match="only the class 'only'"):
        searches.start_search(tmp_path, SearchSpec())
    (tmp_path / "manifest.csv").write_text("path,label\nonly/1.jpg,mask\nonly/1.jpg,Mask")
    with pytest.raises(errors.InvalidInputError, match="differ only in case"):
        searches.upload_dataset(tmp_path)


def test_two_servers_share_neither_a_home_nor_a_port(search_server, search_home, tmp_path):
    with pytest.raises(errors.UnavailableError, match="another search server"):
        ServerProcess("search", "--home", search_home)
    with pytest.raises(errors.UnavailableError, match="cannot listen"):
        ServerProcess("search", "--home", tmp_path, listen=search_server.address)


def test_a_search_whose_trials_all_failed_says_why_and_resumes_afresh(searches, stripes):
    name, ends = start(searches, stripes, trials=1, max_size_bytes=19_000, seed=1), set()
    for _ in range(2):
        searches.resume_search(name)
        with pytest.raises(SwarmlensError, match=r"every trial failed.*over the limits"):
            searches.wait(name)
        ends |= {trial.end_time for trial in searches.list_trials(name)}
    assert len(ends) == 2


@pytest.mark.long
def test_a_slightly_odd_jpeg_leaves_no_line_in_the_log(tmp_path):
    data = write_stripes(tmp_path / "data", each=6)
    (data / "down/odd.jpg").write_bytes(plain((9, 9, 9)).replace(b"\xff\xda", b"odd\xff\xda"))
    with ServerProcess("search", "--home", tmp_path) as server, SearchClient(server.address) as own:
        name = own.wait(start(own, data, trials=1)).name
        assert not any(image.problem for image in own.list_images(name))
        eventually(lambda: any("succeeded" in line for line in list(server.log)))
        assert "Corrupt JPEG" not in "".join(server.log)
