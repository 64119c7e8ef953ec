"""Faces in streams, by capture time, through a real server."""

import numpy as np
import pytest

from samples import scene
from swarmlens import Frame, InferenceClient
from swarmlens_core.pictures import Picture
from swarmlens_inference.tracker import FaceTracker


@pytest.fixture
def client(face_server):
    with InferenceClient(face_server.address) as client:
        yield client


def streamed(client, images, rate):
    frames = (Frame(n, image, n / rate) for n, image in enumerate(images))
    return [verdict.predictions for verdict in client.stream(frames)]


@pytest.mark.parametrize("rate", [2, 5, 12, 30])
@pytest.mark.parametrize("size", [(640, 480), (1920, 1080)])
@pytest.mark.parametrize(("share", "seconds"), [(0.1, 0.2), (0.035, 1.2)])
def test_a_new_face_is_found_in_time(client, portraits, rate, size, share, seconds):
    known = (portraits[0], 10, 10, size[0] // 4)
    # A portrait is about 1.6 times as wide as its face.
    new = (portraits[1], size[0] // 2, size[1] // 2, round(size[0] * share * 1.6))
    # It comes just after a full detection, which is the worst moment.
    images = [scene([known], size), *[scene([known, new], size)] * max(2, int(seconds * rate))]
    counts = [len(predictions) for predictions in streamed(client, images, rate)]
    assert (counts[0], counts[-1]) == (1, 2)


def test_a_face_that_leaves_is_gone_in_that_very_frame(client, portraits):
    one, two = (portraits[0], 40, 40, 200), (portraits[1], 350, 200, 200)
    images = [scene([one, two])] * 2 + [scene([one])] * 2 + [scene([])]
    assert list(map(len, streamed(client, images, 30))) == [2, 2, 1, 1, 0]


def test_a_resting_face_keeps_the_box_of_a_still(client, portraits):
    image = scene([(portraits[0], 40, 40, 200), (portraits[1], 400, 300, 60)])
    still = [prediction.box for prediction in client.classify(image)]
    assert len(still) == 2
    assert all([p.box for p in found] == still for found in streamed(client, [image] * 40, 30))


def test_a_face_keeps_its_number_while_it_moves_or_is_briefly_missed(client, portraits):
    def pair(n):
        return scene([(portraits[0], 20 + 40 * n, 20, 200), (portraits[1], 480 - 30 * n, 300, 110)])

    images = [*map(pair, range(5)), scene([]), pair(6), *[scene([])] * 7, pair(6)]
    tracks = [[face.track for face in faces] for faces in streamed(client, images, 5)]
    assert tracks == [[1, 2]] * 5 + [[], [1, 2]] + [[]] * 7 + [[3, 4]]
    assert client.classify(images[0])[0].track is None


def test_stills_in_a_stream_always_get_full_detection(client, portraits):
    images = [scene([]), scene([(portraits[1], 300, 200, 30)])]
    verdicts = client.stream(Frame(n, image) for n, image in enumerate(images))
    assert [len(verdict.predictions) for verdict in verdicts] == [0, 1]


def test_a_bad_frame_does_not_hold_up_the_tracker(client, portraits):
    good = scene([(portraits[0], 40, 40, 200)])
    assert (
        list(map(len, streamed(client, [good, b"bad", good[:2000], good] * 5, 30)))
        == [1, 0, 0, 1] * 5
    )


def test_moving_faces_are_followed_with_few_full_detections(detector, portraits):
    class Counting:
        fulls = 0
        detect, find_at = detector.detect, detector.find_at

        def find(self, picture):
            self.fulls += 1
            return detector.find(picture)

    tracker, counting = FaceTracker(), Counting()
    for n in range(45):
        image = scene(
            [(portraits[0], 20 + 4 * n, 30, 200), (portraits[1], 480 - 3 * n, 280 + n, 110)]
        )
        followed, full = (
            tracker.find(counting, Picture(image), n / 30),
            detector.find(Picture(image)),
        )
        for ours, theirs in zip(followed, full, strict=True):
            np.testing.assert_allclose(ours[:4], theirs[:4], atol=0.15 * theirs.side)
    assert counting.fulls <= 2


@pytest.mark.parametrize("side", [40, 104, 400])
def test_a_face_that_edges_into_a_quiet_picture_is_found_like_a_still(client, portraits, side):
    images = [scene([(portraits[2], side * (n - 20) // 20, 30, side)]) for n in range(22)]
    assert len(client.classify(images[-1])) == 1
    assert len(streamed(client, images + images[-1:] * 11, 10)[-1]) == 1


def test_a_face_that_comes_back_to_the_same_place_is_found_again(client, portraits):
    there, away = scene([(portraits[0], 300, 200, 110)]), scene([])
    counts = list(map(len, streamed(client, ([there] * 2 + [away] * 2) * 3, 5)))
    assert counts == [1, 1, 0, 0] * 3
