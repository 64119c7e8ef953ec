"""The simplest peer: OpenCV and `keras.Model.predict` in a loop. Prints its frames a second."""

import time

from harness import PSO_WINNER
from opencv_pipeline import OpenCvPipeline
from recordings import recording
from stock_keras import build

if __name__ == "__main__":
    frames, pipeline = recording(640, 480, 1), OpenCvPipeline()
    model = build(PSO_WINNER)  # untrained, which takes the same time
    for some in (frames[:10], frames):  # the first pass warms up
        began = time.perf_counter()
        for frame in some:
            model.predict(pipeline.faces(frame)[1].astype("float32"), verbose=0)
    print(len(frames) / (time.perf_counter() - began))
