"""Folders and manifests as people keep them."""

import pytest

from swarmlens.errors import InvalidInputError
from swarmlens.limits import MAX_IMAGE_BYTES
from swarmlens.listing import list_dataset, name_of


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
        (b"file,class\n1.jpg,a\n", "columns path and label"),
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


def test_a_link_out_of_the_folder_is_not_uploaded(tmp_path):
    tree(tmp_path, "private.jpg", "data/a/1.jpg")
    (tmp_path / "data/a/2.jpg").symlink_to(tmp_path / "private.jpg")
    with pytest.raises(InvalidInputError, match="leads outside"):
        list_dataset(tmp_path / "data")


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
