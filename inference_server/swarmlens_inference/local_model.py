"""Runs a model inside the calling program, through the server's own pipeline."""

import os
import warnings
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from swarmlens.api.batching import Numbered, batches, bytes_in, files_in, verdicts_of
from swarmlens.api.given_images import AnyImage, files_or_errors, image_bytes, with_file
from swarmlens.api.records import Frame, Prediction, Verdict
from swarmlens.errors import InvalidInputError, NotFoundError, SwarmlensError
from swarmlens.models import MASK_MODEL
from swarmlens.system.extras import require_extra

if TYPE_CHECKING:
    from swarmlens_inference.pipeline import Answer


class LocalModel:
    """It has the methods of `InferenceClient`, and gives the same answers. Threads can share it.

    model = LocalModel("model.onnx")
    print(model.classify("photo.jpg"))
    """

    def __init__(
        self,
        file: str | Path = MASK_MODEL,
        *,
        face_detector: str | Path | None = None,
        provider: str = "CPUExecutionProvider",
    ) -> None:
        require_extra("serve", "a model inside a program")
        with _program_settings_kept():
            from swarmlens_core.runtime import require_provider
            from swarmlens_inference.pipeline import Pipeline
        require_provider(provider)
        detector = Path(face_detector) if face_detector else None
        try:
            self._pipeline = Pipeline(Path(file), detector, provider)
        except OSError as error:
            raise NotFoundError(f"the model {file} cannot be read: {error.strerror}") from None
        except InvalidInputError as error:
            raise InvalidInputError(f"{file} cannot be used: {error}") from None
        self.model = self._pipeline.model

    def classify(self, image: AnyImage, *, cropped: bool = False) -> tuple[Prediction, ...]:
        """Gives one prediction for each face, largest first, or one for the whole image.

        The image is a path, a file's bytes, an open file, a PIL image, or an array in RGB order.
        """
        (answer,) = self._pipeline.stills([image_bytes(image)], cropped=cropped)
        if isinstance(answer, SwarmlensError):
            raise answer
        return tuple(answer.predictions)

    def classify_many(
        self, images: Iterable[AnyImage], *, cropped: bool = False
    ) -> Iterator[Verdict]:
        """Gives a verdict for each image, in order, and uses every core."""
        from swarmlens_core.cores import usable_cores
        from swarmlens_inference.stills import BYTES_PER_JOB, IMAGES_PER_JOB

        def work(batch: list[Numbered]) -> Iterator[Verdict]:
            answers = self._pipeline.stills(files_in(batch), cropped=cropped)
            return verdicts_of(batch, answers, _verdict)

        numbered, cores = enumerate(files_or_errors(images)), usable_cores()
        running: deque[Future[Iterator[Verdict]]] = deque()
        with ThreadPoolExecutor(cores) as threads:
            for batch in batches(numbered, bytes_in, IMAGES_PER_JOB, BYTES_PER_JOB):
                running.append(threads.submit(work, batch))
                if len(running) > 2 * cores:
                    yield from running.popleft().result()
            while running:
                yield from running.popleft().result()

    def stream(self, frames: Iterable[Frame], *, cropped: bool = False) -> Iterator[Verdict]:
        """Gives a verdict for each frame, and follows faces through those with a capture time."""
        from swarmlens_inference.tracker import FaceTracker
        from swarmlens_inference.turns import Turn

        tracker = FaceTracker()
        for frame in map(with_file, frames):
            time = frame.capture_time
            answer = self._pipeline.frame(frame.image, time, tracker, Turn(), cropped=cropped)
            yield _verdict(frame.id, answer)


def _verdict(frame: int, answer: "Answer | SwarmlensError") -> Verdict:
    if isinstance(answer, SwarmlensError):
        return Verdict(frame, error=answer)
    return answer.verdict(frame)


@contextmanager
def _program_settings_kept() -> Iterator[None]:
    """The core's imports set limits for a whole process, which here belongs to someone else."""
    import cv2  # noqa: F401 (It and numpy now size their thread pools as the program has them.)
    from PIL import Image

    variables, most_pixels = {*os.environ, "ORT_DISABLE_TELEMETRY"}, Image.MAX_IMAGE_PIXELS
    with warnings.catch_warnings():
        yield
    Image.MAX_IMAGE_PIXELS = most_pixels
    for name in os.environ.keys() - variables:
        del os.environ[name]
