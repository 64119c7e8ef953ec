"""Folders and manifests as people keep them."""

import os
import shutil
import zipfile

import pytest

from swarmlens.api.limits import MAX_IMAGE_BYTES
from swarmlens.datasets import Tally, list_dataset, name_of
from swarmlens.datasets.image_files import image_or_error
from swarmlens.datasets.merging import list_datasets
from swarmlens.errors import InvalidInputError, NotReadyError


def tree(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)
    return root


def rows(source):
    return [tuple(vars(image.record).values())[:4] for image in list_dataset(source)]


def test_class_folders_with_nesting_and_clutter(tmp_path):
    clutter = ("cat/.DS_Store", "cat/._1.jpg", "cat/Thumbs.db", "__MACOSX/cat/1.jpg", "notes.txt")
    tree(tmp_path, "cat/1.JPG", "cat/2023/2.png", "cafe\u0301 dog/3.webp", *clutter)
    assert [(path, label) for path, label, *_ in rows(tmp_path)] == [
        ("caf\u00e9 dog/3.webp", "caf\u00e9 dog"),
        ("cat/1.JPG", "cat"),
        ("cat/2023/2.png", "cat"),
    ]


def test_part_folders(tmp_path):
    tree(tmp_path, "Train/a/1.jpg", "valid/b/2.jpg", "test/a/3.jpg")
    assert {(label, part) for _, label, _, part in rows(tmp_path)} == {
        ("a", "train"),
        ("b", "validation"),
        ("a", "test"),
    }


def test_a_manifest_with_absolute_paths_keeps_its_parts(tmp_path):
    tree(tmp_path, "train/1.jpg", "test/2.jpg")
    (tmp_path / "manifest.csv").write_text(
        f"path,label\n{tmp_path}/train/1.jpg,a\n{tmp_path}/test/2.jpg,a"
    )
    assert rows(tmp_path) == [("train/1.jpg", "a", "", "train"), ("test/2.jpg", "a", "", "test")]


def test_a_class_may_be_called_train(tmp_path):
    tree(tmp_path, "train/1.jpg", "bus/2.jpg")
    assert [(label, part) for _, label, _, part in rows(tmp_path)] == [("bus", ""), ("train", "")]


@pytest.mark.parametrize(
    "text",
    [
        "path,label,group\nx/1.jpg,a,g\nx/2.jpg,b,\n",
        "\ufeffPath;Label;Group\r\nx\\1.jpg;a;g\r\n;;\r\n.\\x\\2.jpg; b \r\n",
        'My photos\n\nnote\tlabel\tgroup\tpath\n"a, b"\ta\tg\tx/1.jpg\n\tb\t\tx/2.jpg',
    ],
)
def test_manifests_as_spreadsheets_save_them(tmp_path, text):
    tree(tmp_path, "x/1.jpg", "x/2.jpg", "x/unlisted.jpg")
    (tmp_path / "manifest.csv").write_bytes(text.encode())
    assert rows(tmp_path) == [("x/1.jpg", "a", "g", ""), ("x/2.jpg", "b", "", "")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"what,kind\n1.jpg,a\n", "columns path and label"),
        (b"path,label\n1.jpg,\n", "line 2, needs both"),
        (b"path,label\n1,5.jpg,a\n", "more cells than the header"),
        (b"path,label\n../outside.jpg,a\n", "leads outside"),
        (b"path,label\n1.jpg,caf\xe9\n", "CSV UTF-8"),
        (b"path,label\n", "lists no images"),
    ],
)
def test_a_bad_manifest_names_its_fault(tmp_path, content, message):
    (tmp_path / "manifest.csv").write_bytes(content)
    with pytest.raises(InvalidInputError, match=message):
        list_dataset(tmp_path)


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["notes.txt"], "has no images"),
        (["a/1.jpg", "loose.jpg"], "loose.jpg has no label"),
        (["a/1.jpg", "b/2.jpg", "c/notes.txt"], "c has no images"),
        (["train/a/1.jpg", "test/a/2.jpg", "extra/a/3.jpg"], "extra lies beside"),
        ([f"{top}/{c}/1.jpg" for top in ("train", "eval") for c in "ab"], "eval lies beside train"),
    ],
)
def test_an_unclear_folder_names_its_fault(tmp_path, paths, message):
    with pytest.raises(InvalidInputError, match=message):
        list_dataset(tree(tmp_path, *paths))


def test_a_dataset_is_named_by_content_not_place_or_order(tmp_path):
    one, other = (list_dataset(tree(tmp_path / name, "a/1.jpg", "b/2.jpg")) for name in "xy")
    assert name_of(one) == name_of(other[::-1])
    (tmp_path / "y/b/2.jpg").write_text("changed")
    assert name_of(one) != name_of(other)


def test_an_oversized_file_is_refused(tmp_path):
    with (tree(tmp_path, "a/1.jpg") / "a/1.jpg").open("wb") as file:
        file.truncate(MAX_IMAGE_BYTES + 1)
    with pytest.raises(InvalidInputError, match="over the limit of 64 MiB"):
        name_of(list_dataset(tmp_path))


def passed_over(source):
    list_dataset(source, tally := Tally())
    return {reason: len(files) for reason, files in tally.passed_over.items()}


@pytest.mark.parametrize("wrapping", ["", "archive/", "test_data/pets/"])
@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("training_set", "test_set"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/train", "test/test"),
        ("train2017", "test2017"),
        ("Train Data", "Test Data"),
        ("TrainImages", "testset"),
        ("1-train/images", "2-test/images"),
        ("leaf_train", "leaf_test"),
        ("train_augmented", "test_original"),
        ("train/pets", "test"),
    ],
)
def test_parts_however_spelt_are_no_classes(tmp_path, wrapping, train, test):
    tree(tmp_path, *(f"{wrapping}{part}/{c}/1.jpg" for part in (train, test) for c in "ab"))
    assert sorted((label, part) for _, label, _, part in rows(tmp_path)) == [
        (label, part) for label in "ab" for part in ("test", "train")
    ]


@pytest.mark.parametrize(
    ("folders", "expected"),
    [
        ("bullet_train test_tube", "bullet_train: test_tube:"),
        ("bus test_tube train", "bus: test_tube: train:"),
        (
            "bullet_train/x bullet_train/y bus test_tube/x test_tube/y",
            "bullet_train: bus: test_tube:",
        ),
        ("doll lego train_set", "doll: lego: train_set:"),
        ("invalid valid", "invalid: valid:"),
        ("control test", "control: test:"),
        ("test1 test2", "test1: test2:"),
        ("cat/2023 cat/2024", "2023: 2024:"),
        ("photos/cat photos/dog", "cat: dog:"),
        ("train/train/cat train/train/dog", "cat:train dog:train"),
        ("train/bus train/train test/train", "bus:train train:test train:train"),
        ("train/a train/b val/a/x val/a/y", "a:train a:validation b:train"),
        ("a/train a/test b/train b/test", "a:test a:train b:test b:train"),
    ],
)
def test_classes_are_told_from_parts_and_wrappers(tmp_path, folders, expected):
    tree(tmp_path, *(f"{folder}/1.jpg" for folder in folders.split()))
    assert {f"{label}:{part}" for _, label, _, part in rows(tmp_path)} == set(expected.split())


@pytest.mark.parametrize(
    ("above", "unlabelled"),
    [
        *(("train/", f) for f in ("test", "test1/test1", "test/unknown", "test/images")),
        ("seg_train/seg_train/", "seg_pred/seg_pred"),
        ("training_set/", "single_prediction"),
        ("", "test"),
    ],
)
def test_unlabelled_photos_are_passed_over_and_counted(tmp_path, above, unlabelled):
    tree(tmp_path, f"{above}a/1.jpg", f"{above}b/2.jpg", f"{unlabelled}/3.jpg")
    assert [label for _, label, *_ in rows(tmp_path)] == ["a", "b"]
    assert passed_over(tmp_path) == {"in no class's folder": 1}


@pytest.mark.parametrize(
    ("folders", "message"),
    [
        ("train2017 val2017", "has no label"),
        ("cats_train cats_test dogs_train dogs_test", "has no label"),
        ("training_set/a training_set/b extra", "extra lies beside training_set"),
        ("a b test/a test/b", "a lies beside test"),
        ("x/train/a x/test/b y/train/a y/test/b", "x has parts and classes of its own"),
    ],
)
def test_parts_without_classes_or_beside_them_are_refused(tmp_path, folders, message):
    with pytest.raises(InvalidInputError, match=message):
        list_dataset(tree(tmp_path, *(f"{folder}/1.jpg" for folder in folders.split())))


def test_every_file_is_used_or_counted_also_in_an_archive(tmp_path):
    photos = [f"a/1.{suffix}" for suffix in ("HIF", "avif", "pbm", "pgm", "pnm", "ppm")]
    clutter = ("b/raw.cr2", "b/.hidden.jpg", "b/.DS_Store", "b/Thumbs.db", "demo.mp4")
    data = tree(tmp_path / "data", *photos, "b/2.jpg", *clutter)
    for source in (data, shutil.make_archive(data, "zip", data)):
        assert [path for path, *_ in rows(source)] == [*photos, "b/2.jpg"]
        assert passed_over(source) == {
            "hidden": 1,
            "in no class's folder": 1,
            "not a kind of file that is read": 1,
        }


def test_links_are_followed_but_not_round_a_loop(tmp_path):
    data = tree(tmp_path, "pool/1.jpg", "pool/dogs/2.jpg", "data/cat/3.jpg") / "data"
    links = {"data/cat/4.jpg": "pool/1.jpg", "data/dog": "pool/dogs", "data/cat/5.jpg": "gone"}
    loops = {"data/again": "data", "data/cat/up": "", "pool/dogs/up": "pool", "data/z": "data/cat"}
    for link, target in (links | loops).items():
        (tmp_path / link).symlink_to(tmp_path / target)
    assert [(image.record.path, image.read()) for image in list_dataset(data)] == [
        ("cat/3.jpg", b"data/cat/3.jpg"),
        ("cat/4.jpg", b"pool/1.jpg"),
        ("cat/5.jpg", b""),
        ("dog/2.jpg", b"pool/dogs/2.jpg"),
    ]
    assert list(passed_over(data).values()) == [len(loops)]
    (data / "manifest.csv").write_text(f"path,label\ncat/4.jpg,a\n{data}/dog/2.jpg,b")
    assert [image.read() for image in list_dataset(data)] == [b"pool/1.jpg", b"pool/dogs/2.jpg"]


@pytest.mark.parametrize("link", ["bird", "manifest.csv"])
def test_a_link_that_cannot_be_followed_is_not_taken_for_a_missing_file(tmp_path, link):
    # Unlike a lack of permission, this fault also stops root.
    (tree(tmp_path, "cat/1.jpg", "dog/2.jpg") / link).symlink_to("x" * 300)
    with pytest.raises(OSError, match="too long"):
        list_dataset(tmp_path)


def test_a_pipe_named_like_a_photo_is_never_opened(tmp_path):
    os.mkfifo(tree(tmp_path, "a/1.jpg", "b/2.jpg") / "a/pipe.jpg")
    assert passed_over(tmp_path) == {"a pipe or a device": 1}
    assert "is a pipe" in str(image_or_error(tmp_path / "a/pipe.jpg"))
    (tmp_path / "manifest.csv").write_text("path,label\na/1.jpg,a\na/pipe.jpg,b")
    assert [image.read() for image in list_dataset(tmp_path)] == [b"a/1.jpg", b""]


def test_the_shells_own_pipe_is_read():
    reading, writing = os.pipe()
    with os.fdopen(reading):
        os.write(writing, b"photo")
        os.close(writing)
        assert image_or_error(f"/dev/fd/{reading}") == b"photo"


def test_folders_1100_deep_are_refused(tmp_path):
    with zipfile.ZipFile(tmp_path / "deep.zip", "w") as archive:
        archive.writestr("d/" * 1100 + "1.jpg", "")
    folders = [tmp_path / ("d/" * depth) for depth in range(1, 1101)]
    for folder in folders:
        folder.mkdir()
    try:
        for source in (tmp_path, tmp_path / "deep.zip"):
            with pytest.raises(InvalidInputError, match="more than 200 deep"):
                list_dataset(source)
    finally:
        for folder in reversed(folders):  # too deep for pytest to remove
            folder.rmdir()


def test_a_listing_stops_at_its_deadline(tmp_path):
    data = tree(tmp_path / "data", "a/1.jpg", "b/2.jpg")
    (table := tmp_path / "labels.csv").write_text("path,label\ndata/a/1.jpg,a")
    for source in (data, table, shutil.make_archive(data, "zip", data)):
        with pytest.raises(NotReadyError, match="time ran out while listing"):
            list_dataset(source, Tally(deadline=0))


def test_roboflows_copies_are_one_group_in_folders_and_manifests(tmp_path):
    names = [f"{c}/1_jpg.rf.{n}.jpg" for c in "ab" for n in "xy"] + ["b/2_jpg.rf.z.jpg"]
    expected = ["a/1_jpg", "a/1_jpg", "b/1_jpg", "b/1_jpg", ""]
    assert [group for _, _, group, _ in rows(tree(tmp_path, *names))] == expected
    (tmp_path / "manifest.csv").write_text("path,label\n" + "".join(f"{n},{n[0]}\n" for n in names))
    assert [group for _, _, group, _ in rows(tmp_path)] == expected


@pytest.mark.parametrize("role", ["", "test"])
def test_a_named_group_is_one_across_datasets_and_a_derived_one_is_not(tmp_path, role):
    for name in "xy":
        tree(tmp_path / name, "1.jpg", "2.jpg", "3.rf.a.jpg", "3.rf.b.jpg")
        (tmp_path / name / "manifest.csv").write_text(
            f"path,label,group\n1.jpg,a,ann\n2.jpg,a,{name}\n3.rf.a.jpg,a\n3.rf.b.jpg,a"
        )
    images = list_datasets([(tmp_path / "x", ""), (tmp_path / "y", role)])
    assert [image.record.group for image in images] == [
        *("x/ann", "x/x", "x/a/3", "x/a/3"),
        *("x/ann", "y/y", "y/a/3", "y/a/3"),
    ]


def test_abbreviated_parts_and_folds_are_not_classes(tmp_path):
    for root, tops in (("short", ("tr", "te")), ("folds", ("fold1", "fold2"))):
        for top, label in ((top, label) for top in tops for label in ("cats", "dogs")):
            (tmp_path / root / top / label).mkdir(parents=True)
            (tmp_path / root / top / label / "1.jpg").write_bytes(b"x")
    found = {(image.record.part, image.record.label) for image in list_dataset(tmp_path / "short")}
    assert found == {(part, label) for part in ("train", "test") for label in ("cats", "dogs")}
    with pytest.raises(InvalidInputError, match="holds the same classes"):
        list_dataset(tmp_path / "folds")
