"""The peer of `swarmlens run`: a plain OpenCV and onnxruntime loop for each camera.

It is set up at its best: the loops share one process and one session, nothing spins, and only the
region is converted and scaled. Its arguments are the model, the region in pixels, and the URLs.
"""

import os
import sys
import threading

os.environ["OPENCV_FFMPEG_IS_THREAD_SAFE"] = "1"

import cv2
import onnxruntime

model, region, *urls = sys.argv[1:]
x, y, width, height = map(int, region.split(","))
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(model, options)
size = session.get_inputs()[0].shape[2:0:-1]
cv2.setNumThreads(0)


def watch(url: str) -> None:
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
    while (frame := capture.read()[1]) is not None:
        crop = cv2.resize(frame[y : y + height, x : x + width], size)
        (answer,) = session.run(None, {"image": cv2.cvtColor(crop, cv2.COLOR_BGR2RGB)[None]})
        os.write(1, b"%d\n" % answer.argmax())


for one in urls:
    threading.Thread(target=watch, args=(one,)).start()
