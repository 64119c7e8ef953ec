import os
from pathlib import Path

import hypothesis
import pytest

import swarmlens_core  # noqa: F401 (turns onnxruntime's telemetry off before any test imports it)
from samples import write_colour_model, write_stripes
from swarmlens import InferenceClient, SearchClient
from swarmlens.launch import ServerProcess
from swarmlens_core.detector_file import FILE_NAME

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")

DATA = Path(os.environ.get("SWARMLENS_DATA", "SWARMLENS_DATA")).absolute()
# Always set, so that no test fetches the detector.
os.environ.setdefault("SWARMLENS_FACE_DETECTOR", str(DATA / FILE_NAME))
# Otherwise each command that a test starts would compile the project's source anew.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)


@pytest.fixture(scope="session")
def require():
    def check(present, what):
        if not present:
            stop = pytest.fail if os.environ.get("CI") else pytest.skip
            stop(f"needs {what}: see docs/development.md")
        return present

    return check


@pytest.fixture(scope="session")
def real_data(require):
    def find(name):
        require((DATA / name).exists(), f"{name} in SWARMLENS_DATA")
        return DATA / name

    return find


@pytest.fixture(scope="session")
def detector_file(require):
    file = Path(os.environ["SWARMLENS_FACE_DETECTOR"])
    require(file.exists(), "the face detector, in SWARMLENS_DATA or SWARMLENS_FACE_DETECTOR")
    return file


@pytest.fixture(scope="session")
def detector(detector_file):
    from swarmlens_core.faces import FaceDetector

    return FaceDetector(detector_file)


@pytest.fixture(scope="session")
def portraits(real_data):
    return sorted((real_data("maskedface") / "no_mask").iterdir())[:8]


@pytest.fixture(scope="session")
def stripes(tmp_path_factory):
    return write_stripes(tmp_path_factory.mktemp("stripes"))


@pytest.fixture(scope="session")
def search_home(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="session")
def search_server(search_home):
    with ServerProcess("search", "--home", search_home, "--workers", "2") as server:
        yield server


@pytest.fixture
def searches(search_server):
    with SearchClient(search_server.address) as client:
        yield client


@pytest.fixture(scope="session")
def colour_model(tmp_path_factory):
    return write_colour_model(tmp_path_factory.mktemp("models") / "colours.onnx")


@pytest.fixture(scope="session")
def colour_server(colour_model):
    with ServerProcess("inference", colour_model, "--metrics", "127.0.0.1:0") as server:
        yield server


@pytest.fixture
def colours(colour_server):
    with InferenceClient(colour_server.address) as client:
        yield client


@pytest.fixture(scope="session")
def face_server(tmp_path_factory, detector_file):
    model = write_colour_model(tmp_path_factory.mktemp("models") / "faces.onnx", faces=True)
    with ServerProcess("inference", model) as server:
        yield server
