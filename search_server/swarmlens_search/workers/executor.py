"""What the pool needs of an executor. tests/test_executors.py holds every one to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable

from swarmlens.errors import SwarmlensError
from swarmlens_search.families import family_of


class WorkerLostError(SwarmlensError):
    """The job's process died or hung. Running the job again may well succeed."""


class Executor(ABC):
    # How many one-thread jobs can run at once.
    size: int

    def __init__(self) -> None:
        self.on_resize: Callable[[], None] = lambda: None

    @abstractmethod
    async def run[J, R](self, function: Callable[[J], R], job: J, seconds: float) -> R:
        """Returns or raises what `function` does. Being cancelled really stops it.

        Raises WorkerLostError if its process dies, or takes more than `seconds`.
        """

    @abstractmethod
    def widest(self) -> int:
        """The most threads that one job can have."""

    @abstractmethod
    def warm(self) -> None:
        """Starts TensorFlow's slow import, so that it overlaps with the upload."""

    @abstractmethod
    async def close(self) -> None: ...


def threads_of(job: object) -> int:
    return getattr(job, "threads", 1)


def needs_tensorflow(job: object) -> bool:
    return hasattr(job, "candidate") and family_of(job.candidate).needs_tensorflow
