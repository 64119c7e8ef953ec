"""Tables of labels, as competitions and labelling programs write them."""

import shutil

import pytest

from swarmlens.api.limits import MAX_DATASET_IMAGES
from swarmlens.datasets import Tally, list_dataset
from swarmlens.errors import InvalidInputError
from test_inputs import folder_of
from test_listing import passed_over, rows, tree


@pytest.mark.parametrize(
    "text",
    [
        "id,label\n01,cat\n02,dog",
        "filename,class\ntrain/01.jpg,cat\ntrain/02.png,dog",
        "Image ID;Class Name;class_id\n01.jpg;cat;0\n02.png;dog;1",
        ",id,file_name,breed\n0,7,01.jpg,cat\n1,8,02.png,dog",
        "path,label,class,set\n01,cat,x,a\n02,dog,y,b",
    ],
)
def test_a_competitions_table_labels_its_folder(tmp_path, text):
    data = tree(tmp_path / "data", "train/01.jpg", "train/02.png", "test/01.jpg")
    folder_of(data, {"labels.csv": text, "sample_submission.csv": "id,label\n01,cat"})
    for source in (data, data / "labels.csv", shutil.make_archive(data, "zip", data)):
        assert rows(source) == [
            ("train/01.jpg", "cat", "", "train"),
            ("train/02.png", "dog", "", "train"),
        ]
    assert passed_over(data)["not in labels.csv"] == 1


def test_an_archive_keeps_the_table_beside_its_only_folder(tmp_path):
    data = folder_of(tmp_path / "data", {"train/train/1.jpg": "", "train.csv": "id,label\n1,a"})
    assert rows(shutil.make_archive(data, "zip", data)) == [("train/train/1.jpg", "a", "", "train")]


@pytest.mark.parametrize("column", ["split", "Subset"])
def test_a_split_column_gives_the_parts(tmp_path, column):
    lines = ["1.jpg,a,Training", "2.jpg,a,val", "3.jpg,a,TEST", "4.jpg,,test"]
    tree(tmp_path, "1.jpg", "2.jpg", "3.jpg", "4.jpg")
    folder_of(tmp_path, {"manifest.csv": "\n".join([f"path,label,{column}", *lines])})
    assert [part for *_, part in rows(tmp_path)] == ["train", "validation", "test"]
    assert passed_over(tmp_path) == {"without a label": 1}


def test_a_table_for_each_part(tmp_path):
    tree(tmp_path, "images/1.jpg", "images/2.jpg")
    folder_of(tmp_path, {"train.csv": "id,label\n1,a", "val.csv": "id,label\n2,b"})
    assert [(label, part) for _, label, _, part in rows(tmp_path)] == [
        ("a", "train"),
        ("b", "validation"),
    ]


def test_roboflows_one_hot_tables(tmp_path):
    for part in ("train", "valid"):
        tree(tmp_path, *(f"{part}/{n}.jpg" for n in "123"))
        text = "filename, Class A, group\n1.jpg, 1, 0\n2.jpg, 0.0, 1.0\n3.jpg, 0, 0\n"
        folder_of(tmp_path, {f"{part}/_classes.csv": text})
    assert rows(tmp_path) == [
        ("train/1.jpg", "Class A", "", "train"),
        ("train/2.jpg", "group", "", "train"),
        ("valid/1.jpg", "Class A", "", "validation"),
        ("valid/2.jpg", "group", "", "validation"),
    ]
    assert passed_over(tmp_path) == {"without a label": 2}


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"x/_classes.csv": "filename,a,b\n1.jpg,1,1"}, r"gives 1\.jpg several labels \(a, b\)"),
        ({"x/_classes.csv": "filename,a,b\n1.jpg,yes,no"}, "a 0 or a 1"),
        ({"a.csv": "id,label\n1,a", "b.csv": "id,label\n1,b"}, r"several tables.*a\.csv, b\.csv"),
        ({"a.csv": "id,class,category\n1,a,b"}, "columns class and category"),
        ({"a.csv": "id,label,split\n1,a,3"}, "line 2, has the split '3'"),
        ({"a.csv": "id,label\n2,a"}, r"no file that .* such as .*/2:"),
        ({"a.csv": "id,label\n1,a", "x/1.png": ""}, "could be x/1.jpg or x/1.png"),
        ({"a.csv": "what,kind\n1,a", "2.jpg": ""}, r"give a\.csv a header"),
    ],
)
def test_an_unclear_table_names_its_fault(tmp_path, tables, message):
    with pytest.raises(InvalidInputError, match=message):
        list_dataset(folder_of(tmp_path, tables | {"x/1.jpg": ""}))


def test_class_folders_come_before_a_table_that_was_not_named(tmp_path):
    folder_of(tree(tmp_path, "a/1.jpg", "b/2.jpg"), {"notes.csv": "id,label\n1,0\n2,1"})
    assert [label for _, label, *_ in rows(tmp_path)] == ["a", "b"]
    assert "give it as the dataset" in next(iter(passed_over(tmp_path)))


def test_a_manifest_counts_what_it_leaves_out_and_takes_no_namesake(tmp_path):
    tree(tmp_path, "pets/1.jpg", "pets/small/2.jpg")
    folder_of(tmp_path, {"pets/manifest.csv": "path,label\n1.jpg,a\n2.jpg,b"})
    assert [image.read() for image in list_dataset(tmp_path)] == [b"pets/1.jpg", b""]
    assert passed_over(tmp_path) == {"not in manifest.csv": 1}


def test_accents_match_however_they_are_stored(tmp_path):
    files = {"cafe\u0301/1.jpg": "one", "th\u00e9.jpg": "two"}
    folder_of(tmp_path, files | {"manifest.csv": "path,label\ncaf\u00e9/1.jpg,a\nthe\u0301.jpg,b"})
    assert [image.read() for image in list_dataset(tmp_path)] == [b"one", b"two"]


def test_too_long_a_manifest_is_refused_before_any_row_is_looked_at(tmp_path):
    folder_of(tmp_path, {"manifest.csv": "path,label\n" + "1.jpg,a\n" * (MAX_DATASET_IMAGES + 1)})
    with pytest.raises(InvalidInputError, match="at most 2,000,000 images"):
        list_dataset(tmp_path, Tally(deadline=0))
