"""A Raspberry Pi camera module, through picamera2, which does the JPEG encoding too."""

import io
import os
from collections.abc import Callable

from swarmlens.cameras.source import CAMERA_SIZE, JPEG_QUALITY, STALL_SECONDS
from swarmlens.errors import UnavailableError


class PiCamera:
    def __init__(self, number: int) -> None:
        os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:ERROR")
        from picamera2 import Picamera2

        # In two steps, because a Picamera2 that fails to open leaks a pipe, and this is retried.
        self._camera = Picamera2.__new__(Picamera2)
        try:
            self._camera.__init__(number)
        except Exception:
            if pipe := vars(self._camera).get("notifyme_w"):
                os.close(pipe)
            raise
        try:
            self._camera.options["quality"] = JPEG_QUALITY
            main = {"size": CAMERA_SIZE, "format": "RGB888"}
            # Without the queue, a capture waits for a new frame instead of taking a kept one.
            self._camera.configure(self._camera.create_video_configuration(main, queue=False))
            self._camera.start()
        except BaseException:
            self._camera.close()
            raise

    def grab(self) -> Callable[[], bytes]:
        try:
            request = self._camera.wait(self._camera.capture_request(wait=False), STALL_SECONDS)
        except TimeoutError:
            self._camera.cancel_all_and_flush()  # or closing would wait for the same frame
            raise UnavailableError("the Pi camera has stopped sending: check its cable") from None
        file = io.BytesIO()
        try:
            request.save("main", file, format="jpeg")
        finally:
            request.release()
        return file.getvalue

    def close(self) -> None:
        self._camera.close()
