"""The store on SQLite and on PostgreSQL, and files that earlier releases wrote."""

import asyncio
import json
import tarfile
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import optuna
import pytest

from samples import json_lines, write_colour_model
from searching import start_frozen
from services import postgresql, postgresql_programs
from swarmlens import Search, SearchClient, SearchSpec, SearchState, Trial, TrialState, errors
from swarmlens.launch import ServerProcess
from swarmlens_core.model_file import Classifier
from swarmlens_search.store.database import open_storage
from swarmlens_search.store.store import Store, StoredSearch

FIXTURES = Path(__file__).parent / "fixtures"
PASSWORD = "hunter2hunter2"


@pytest.fixture(scope="module")
def database(require):
    require(postgresql_programs(), "PostgreSQL's server")
    with postgresql(PASSWORD) as url:
        yield url


@pytest.fixture(params=["sqlite", "postgresql"])
def opening(request, tmp_path):
    url = request.getfixturevalue("database") if request.param == "postgresql" else None

    def run(work):
        with open_storage(url, tmp_path) as storage, closing(Store(storage)) as store:
            return asyncio.run(work(store))

    yield run
    with open_storage(url, tmp_path) as storage:
        for study in storage.get_all_studies():
            optuna.delete_study(study_name=study.study_name, storage=storage)


def stored(name="searches/a"):
    spec = SearchSpec(settings={"it's": '"; DROP TABLE studies; -- \0 é'})
    search = Search(name=name, state=SearchState.QUEUED, create_time=datetime.now(UTC), spec=spec)
    return StoredSearch(search, "request", {"effort": 0.1})


def trial(number):
    return Trial(
        f"searches/a/trials/{number}", number, "search", 0, (0.1, 1 / 3), {}, "", 1, 2**32 - 1
    )


def test_searches_and_trials_come_back_whole(opening):
    search = stored()
    done = replace(
        trial(1), state=TrialState.SUCCEEDED, validation_accuracy=2 / 3, validation_loss=1
    )

    async def write(store):
        await store.create(search)
        for number in range(3):
            await store.add_trial("searches/a", trial(number), ("x", "y"))
        await store.end_trial("searches/a", done)

    opening(write)
    assert opening(lambda store: store.searches()) == [search]
    assert opening(lambda store: store.trials("searches/a")) == [trial(0), done, trial(2)]
    with pytest.raises(errors.AlreadyExistsError):
        opening(lambda store: store.create(search))
    opening(lambda store: store.delete("searches/a"))
    assert opening(lambda store: store.searches()) == []


def test_a_newer_store_is_refused_by_name(opening):
    opening(lambda store: store.create(replace(stored(), format_version=99)))
    with pytest.raises(errors.InvalidInputError, match=r"a has store format 99.*upgrade"):
        opening(lambda store: store.searches())


def test_a_server_on_postgresql_keeps_it_to_itself_and_its_password_too(
    database, stripes, tmp_path
):
    with (
        ServerProcess("search", "--home", tmp_path, "--storage", database) as server,
        SearchClient(server.address) as client,
    ):
        name = client.wait(start_frozen(client, stripes, trials=2)).name
        assert not (tmp_path / "searches.db").exists()
        assert (
            len(optuna.load_study(study_name=name.partition("/")[2], storage=database).trials) == 2
        )
        client.delete(name)
        for url, message in (
            (database, "another search server"),
            (database.replace(PASSWORD, PASSWORD + "x"), "authentication failed"),
            (database.replace(PASSWORD, f"a@{PASSWORD}"), "%40"),
            (database.replace("postgresql", "mysql"), "takes postgresql"),
        ):
            with (
                pytest.raises(errors.SwarmlensError, match=message) as raised,
                open_storage(url, tmp_path),
            ):
                pass
            assert PASSWORD not in str(raised.value)
    assert PASSWORD not in "".join(server.log)


def test_a_home_refuses_a_storage_that_lacks_its_searches(tmp_path):
    (tmp_path / "searches/old").mkdir(parents=True)
    (tmp_path / "searches/old/images.json").write_text("[]")
    with pytest.raises(errors.UnavailableError, match="the storage lacks the search in"):
        ServerProcess("search", "--home", tmp_path)


@pytest.mark.long
def test_a_home_of_format_1_opens_whole(tmp_path):
    with tarfile.open(FIXTURES / "home-1.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    with (
        ServerProcess("search", "--home", tmp_path) as server,
        SearchClient(server.address) as client,
    ):
        done, halted = client.list_searches()
        assert (done.state, done.test.images, halted.state) == ("SUCCEEDED", 4, "CANCELLED")
        assert [t.stage for t in client.list_trials("done")] == ["scout", "final"]
        assert len(client.list_images("done")) == client.list_datasets()[0].images == 20
        assert [model.search for model in client.publishing.all()] == [done.name]
        client.download_model("done", tmp_path / "m.onnx")
        assert (tmp_path / "m.onnx").read_bytes() == (FIXTURES / "model-1.onnx").read_bytes()
        assert json.loads(client.report("done", "json"))["tables"]["scores"]
        kept = [t for t in client.list_trials("halted") if t.end_time]
        assert client.wait(client.resume("halted").name).trials == 3 > len(kept) > 0
        assert all(t in client.list_trials("halted") for t in kept)

        file = next(tmp_path.glob("datasets/*/dataset.json"))
        file.write_text(json.dumps(json.loads(file.read_text()) | {"format_version": 99}))
        with pytest.raises(errors.InvalidInputError, match="dataset format 99"):
            client.list_datasets()


def test_a_model_of_format_1_is_served_and_a_newer_one_is_refused(stripes, tmp_path):
    with ServerProcess("inference", FIXTURES / "model-1.onnx") as server:
        (result,) = json_lines("evaluate", stripes, "--server", server.address)
    assert result["accuracy"] > 0.9
    with pytest.raises(errors.InvalidInputError, match="model format 99"):
        Classifier(write_colour_model(tmp_path / "new.onnx", format_version=99).read_bytes())
