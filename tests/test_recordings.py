"""Datasets of videos, and those that `camera --save` began."""

import shutil

import cv2
import numpy as np
import pytest

from swarmlens.api.records import Frame
from swarmlens.datasets import list_dataset, name_of
from swarmlens.errors import InvalidInputError
from swarmlens.watch.observation import Observation
from swarmlens.watch.outputs.recorder import Recorder
from swarmlens.watch.sources.source import Shot
from test_listing import passed_over, rows, tree


def record(folder, label, frames):
    recorder = Recorder(folder, label)
    for number in range(frames):
        recorder.show(Observation(Shot(Frame(number, b"photo")), None))
    return sorted((folder / label).glob("*"))


def write_fade(file, frames):
    """From black to white."""
    file.parent.mkdir(parents=True, exist_ok=True)
    writer = cv2.VideoWriter(str(file), cv2.VideoWriter.fourcc(*"mp4v"), 30, (32, 32))
    for number in range(frames):
        writer.write(np.full((32, 32, 3), 256 * number // frames, np.uint8))
    writer.release()


def test_photos_added_moved_and_deleted_after_recording(tmp_path):
    kept, moved, deleted = record(tmp_path, "mask", 3)
    group = kept.name.rpartition("-")[0]
    tree(tmp_path, "mask/added.jpg", "scarf/new.png", "loose.jpg")
    moved.rename(tmp_path / "scarf" / moved.name)
    deleted.unlink()
    assert set(rows(tmp_path)) == {
        (f"mask/{kept.name}", "mask", group, ""),
        ("mask/added.jpg", "mask", "", ""),
        (f"scarf/{moved.name}", "scarf", group, ""),
        ("scarf/new.png", "scarf", "", ""),
    }
    assert passed_over(tmp_path) == {"deleted since it was recorded": 1, "in no class's folder": 1}


def test_frames_copied_without_their_manifest_stay_one_group(tmp_path):
    frames = record(tmp_path, "mask", 2)
    (tmp_path / "manifest.csv").unlink()
    assert [group for _, _, group, _ in rows(tmp_path)] == [frames[0].name.rpartition("-")[0]] * 2


def test_a_recording_without_frames_hides_nothing(tmp_path):
    record(tmp_path, "mask", 0)
    assert len(rows(tree(tmp_path, "a/1.jpg", "b/2.jpg"))) == 2


def test_a_recording_does_not_make_classes_of_a_manifests_other_folders(tmp_path):
    tree(tmp_path, "monday/1.jpg", "monday/2.jpg")
    (tmp_path / "manifest.csv").write_text("path,label,group\nmonday/1.jpg,no_mask,\n")
    record(tmp_path, "mask", 1)
    assert [label for _, label, *_ in rows(tmp_path)] == ["no_mask", "mask"]


def test_a_video_is_a_group_of_evenly_spaced_frames(tmp_path):
    data = tree(tmp_path / "data", "a/broken.mov", "b/live.heic", "b/live.mov")
    write_fade(data / "a/short.mp4", 5)
    write_fade(data / "b/long.mp4", 3200)
    images = list_dataset(data)
    groups = [image.record.group for image in images]
    assert groups == [""] + ["a/short.mp4"] * 5 + ["b/long.mp4"] * 32
    greys = [cv2.imread(image.file).mean() for image in images[-32:]]
    assert greys == pytest.approx(range(0, 256, 8), abs=5)
    assert name_of(images) == name_of(list_dataset(shutil.make_archive(data, "zip", data)))
    assert passed_over(data) == {"a video that cannot be read": 1, "the video of a live photo": 1}


def test_a_class_of_unreadable_videos_is_refused(tmp_path):
    with pytest.raises(InvalidInputError, match=r"2\.mp4 cannot be read"):
        list_dataset(tree(tmp_path, "a/1.jpg", "b/2.mp4"))
