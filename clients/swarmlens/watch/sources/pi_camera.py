"""A Raspberry Pi camera module, through picamera2, which does the JPEG encoding too."""

import io
import logging
import os
import time

from swarmlens.errors import UnavailableError
from swarmlens.watch.sources.live import Capture, jpeg_capture
from swarmlens.watch.sources.source import JPEG_QUALITY, STALL_SECONDS, Size


class PiCamera:
    def __init__(self, number: int, size: Size) -> None:
        os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "*:ERROR")
        from picamera2 import Picamera2

        logging.getLogger("picamera2").setLevel(logging.CRITICAL)  # It logs what it also raises.
        if number >= len(Picamera2.global_camera_info()):
            raise UnavailableError(f"Pi camera {number} was not found: check its cable")
        # A Picamera2 that fails to open leaks a pipe at every try, and no public call closes it.
        # So it is built in two steps, which leaves the half-made object within reach.
        self._camera = Picamera2.__new__(Picamera2)
        try:
            self._camera.__init__(number)
        except (IndexError, RuntimeError) as error:
            if pipe := vars(self._camera).get("notifyme_w"):
                os.close(pipe)
            raise UnavailableError(
                f"Pi camera {number} does not open: another program may be using it"
            ) from error
        try:
            self._camera.options["quality"] = JPEG_QUALITY
            main = {"size": size, "format": "RGB888"}
            # Left to itself, it picks a sensor mode that shows only the middle of the scene.
            binned = {"output_size": tuple(side // 2 for side in self._camera.sensor_resolution)}
            # Without the queue, a capture waits for a new frame instead of taking a kept one.
            self._camera.configure(
                self._camera.create_video_configuration(main, sensor=binned, queue=False)
            )
            self._camera.start()
        except BaseException:
            self._camera.close()
            raise

    def grab(self, due: float) -> Capture | None:
        try:
            request = self._camera.wait(self._camera.capture_request(wait=False), STALL_SECONDS)
        except TimeoutError:
            self._camera.cancel_all_and_flush()  # Otherwise the request would stay queued.
            raise UnavailableError("the Pi camera has stopped sending: check its cable") from None
        file = io.BytesIO()
        try:
            if time.monotonic() < due:
                return None
            request.save("main", file, format="jpeg")
        finally:
            request.release()
        return jpeg_capture(file.getvalue())

    def close(self) -> None:
        self._camera.close()
