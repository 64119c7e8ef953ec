"""Stands in for a Pi camera module. It shows the file named by FAKE_PI_CAMERA, or stalls.

Random bytes after the picture stand for a sensor's noise, unless a file `frozen` lies beside it.
With a file `busy` there, it fails to open and leaves a pipe open, as picamera2 does.
"""

import os
import time
from concurrent.futures import Future
from pathlib import Path


class Picamera2:
    @staticmethod
    def global_camera_info():
        return [{"Num": 0}]

    def __init__(self, camera_num=0):
        if Path(os.environ["FAKE_PI_CAMERA"]).with_name("busy").exists():
            self.notifyme_r, self.notifyme_w = os.pipe()
            self.notifymeread = os.fdopen(self.notifyme_r, "rb")
            raise RuntimeError("Camera __init__ sequence did not complete.")
        self.sensor_resolution = [(3280, 2464)][camera_num]
        self.options = {}
        self._started = False
        self._jobs = []

    def create_video_configuration(self, main, sensor, queue=True):
        return {"main": main, "sensor": sensor}

    def configure(self, configuration):
        assert configuration["main"]["format"] in ("RGB888", "BGR888", "XBGR8888", "XRGB8888")
        assert configuration["sensor"]["output_size"] in ((1640, 1232), (3280, 2464)), "cropped"

    def start(self):
        self._started = True

    def capture_request(self, wait):
        assert self._started and wait is False
        job, picture = Future(), Path(os.environ["FAKE_PI_CAMERA"])
        time.sleep(1 / 30)
        if picture.exists():
            noise = b"" if picture.with_name("frozen").exists() else os.urandom(8).hex().encode()
            job.set_result(_Request(picture.read_bytes() + noise))
        else:
            self._jobs.append(job)
        return job

    def wait(self, job, timeout=None):
        return job.result(timeout)

    def cancel_all_and_flush(self):
        self._jobs.clear()

    def close(self):
        assert not self._jobs, "a request is still queued"


class _Request:
    def __init__(self, jpeg):
        self._jpeg = jpeg

    def save(self, name, file_output, format):
        assert (name, format) == ("main", "jpeg")
        file_output.write(self._jpeg)

    def release(self):
        self._jpeg = None
