"""Archives, boxes and several datasets, as people bring them, and damaged at random."""

import io
import shutil
import tarfile
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import plain, write_colour_model
from swarmlens.api.credentials import Credentials
from swarmlens.datasets import archives, list_dataset, name_of
from swarmlens.datasets.merging import list_datasets
from swarmlens.datasets.overlap import match
from swarmlens.errors import InvalidInputError
from swarmlens_core.model_file import Classifier
from swarmlens_core.pictures import Picture

PHOTOS = {"café/1.JPG": "one", "café/2023/2.png": "two", "猫 dog/3.webp": "three"}
CLUTTER = {"__MACOSX/café/._1.JPG": "", ".DS_Store": "", "café/Thumbs.db": ""}
VOC = """<annotation><size><width>200</width><height>100</height></size>
<object><name>mask</name><bndbox><xmin>50</xmin><ymin>25</ymin><xmax>100</xmax><ymax>75.0</ymax>
</bndbox></object><object><name>no</name><bndbox><xmin>0</xmin><ymin>0</ymin><xmax>50</xmax>
<ymax>50</ymax></bndbox></object></annotation>"""
YOLO = "1 0.375 0.5 0.25 0.5\r\n\r\n0 0 0 0.25 0 0.25 0.5 0 0.5\r\n"
COCO = """{"images": [{"id": 7, "file_name": "a.jpg", "width": 200, "height": 100}],
"annotations": [{"image_id": 7, "category_id": 2, "bbox": [50, 25, 50, 50]},
{"image_id": 7, "category_id": 1, "bbox": [50, 50, -50, -50], "iscrowd": 0},
{"image_id": 7, "category_id": 1, "bbox": [0, 0, 9, 9], "iscrowd": 1}],
"categories": [{"id": 0, "name": "all"}, {"id": 1, "name": "no"}, {"id": 2, "name": "mask"}]}"""
CVAT = """<annotations><image name="a.jpg" subset="Train" width="200" height="100">
<box label="mask" xtl="50" ytl="25" xbr="100" ybr="75"/><polygon label="no" points="0,0;50,9;9,50"/>
</image></annotations>"""
BOX_TABLE = """filename,width,height,class,xmin,ymin,xmax,ymax
a.jpg,200,100,mask,50,25,100,75\na.jpg,200,100,no,0,0,50,50"""
POSES = "1 0.375 0.5 0.25 0.5 {0}\n0 0.125 0.25 0.25 0.5 {0}"
BOXES = [("mask", (0.25, 0.25, 0.5, 0.75)), ("no", (0, 0, 0.25, 0.5))]


def folder_of(root, files):
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


def zipped(file, files):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for path, text in files.items():
            archive.writestr(path, text)
    return file


@pytest.mark.parametrize("wrapping", ["", "photos/", "Downloads/photos/"])
@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_is_the_same_dataset_as_its_folder(tmp_path, kind, wrapping):
    files = {wrapping + path: text for path, text in (PHOTOS | CLUTTER).items()}
    packed = shutil.make_archive(tmp_path / "a", kind, folder_of(tmp_path / "packed", files))
    images = list_dataset(packed)
    assert name_of(images) == name_of(list_dataset(folder_of(tmp_path / "clean", PHOTOS)))
    unpacked = Path(images[0].file)
    del images
    assert not unpacked.exists()


def test_a_zip_from_windows_or_without_its_utf_8_flag(tmp_path):
    file = zipped(tmp_path / "a.ZIP", {"b\\": "", "cafXX\\1.jpg": "1", "b\\2.jpg": "2"})
    file.write_bytes(file.read_bytes().replace(b"cafXX", "café".encode()))
    assert [image.record.path for image in list_dataset(file)] == ["b/2.jpg", "café/1.jpg"]
    file.write_bytes(file.read_bytes().replace("café".encode(), b"caf\x82s"))
    assert [image.record.path for image in list_dataset(file)] == ["b/2.jpg", "cafés/1.jpg"]
    # The entries now say that Windows made them, whose code page could be any.
    file.write_bytes(file.read_bytes().replace(b"PK\1\2\x14\3", b"PK\1\2\x14\0"))
    with pytest.raises(InvalidInputError, match="names are not in UTF-8"):
        list_dataset(file)


@pytest.mark.parametrize("compression", ["DEFLATED", "BZIP2", "LZMA", "ZSTANDARD"])
def test_a_damaged_zip_is_refused_however_it_is_compressed(tmp_path, compression):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", getattr(zipfile, f"ZIP_{compression}")) as packed:
        packed.writestr("a/1.jpg", bytes(range(256)) * 9)
    data = bytearray((tmp_path / "a.zip").read_bytes())
    data[37:47] = b"\xff" * 10
    (tmp_path / "a.zip").write_bytes(data)
    with pytest.raises(InvalidInputError, match="cannot be unpacked"):
        list_dataset(tmp_path / "a.zip")


@pytest.mark.parametrize("name", ["../out.jpg", "{}/out.jpg", "a\\..\\..\\out.jpg", "C:out.jpg"])
def test_no_archive_writes_outside_its_folder(tmp_path, name):
    with pytest.raises(InvalidInputError, match="leads outside"):
        list_dataset(zipped(tmp_path / "a.zip", {name.format(tmp_path): "x"}))
    assert not (tmp_path / "out.jpg").exists()


def test_a_link_in_an_archive_is_refused(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        link = tarfile.TarInfo("a/1.jpg")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path / "private.jpg")
        archive.addfile(link)
    with pytest.raises(InvalidInputError, match="is a link"):
        list_dataset(tmp_path / "a.tar")


def test_an_archive_past_the_limit_or_with_a_fault_is_named(tmp_path, monkeypatch):
    with pytest.raises(InvalidInputError, match=r"a\.zip/loose\.jpg has no label"):
        list_dataset(zipped(tmp_path / "a.zip", {"loose.jpg": "", "a/1.jpg": ""}))
    monkeypatch.setattr(archives, "MAX_DATASET_BYTES", 1000)
    with pytest.raises(InvalidInputError, match="unpacks to more than"):
        list_dataset(zipped(tmp_path / "b.zip", {"a/1.jpg": "x" * 600, "b/2.jpg": "x" * 600}))


@pytest.mark.parametrize(
    ("files", "part"),
    [
        ({"images/a.jpg": "", "annotations/a.xml": VOC, "images/empty.jpg": ""}, ""),
        ({"valid/a.jpg": "", "valid/a.xml": "\ufeff" + VOC, "README.txt": ""}, "validation"),
        (
            {"data.yaml": "names: [no, mask]", "test/images/a.jpg": "", "test/labels/a.txt": YOLO},
            "test",
        ),
        (
            {
                "d.yml": "names:\n  1: mask\n  0: no",
                "images/val/a.jpg": "",
                "labels/val/a.txt": YOLO,
            }
            | {"images/train/a.jpg": ""},
            "validation",
        ),
        ({"train/_darknet.labels": "no\nmask\n", "train/a.jpg": "", "train/a.txt": YOLO}, "train"),
        (
            {
                "a.jpg": "",
                "a.xml": VOC.replace("min>", "_>").replace("max>", "min>").replace("_>", "max>"),
            },
            "",
        ),
        (
            {
                "a.jpg": "",
                "a.txt": POSES.format("0.1 0.2"),
                "d.yaml": "names: [no, mask]\nkpt_shape: [1, 2]",
            },
            "",
        ),
        ({"a.jpg": "", "a.txt": POSES.format("0.1 0.2 2 0 0 0"), "classes.txt": "no\nmask"}, ""),
        ({"train/a.jpg": "", "train/_annotations.coco.json": COCO}, "train"),
        ({"images/a.jpg": "", "instances.json": COCO, "person_keypoints.json": COCO}, ""),
        ({"images/a.jpg": "", "annotations.xml": CVAT}, ""),
        ({"train/a.jpg": "", "train/_annotations.csv": BOX_TABLE}, "train"),
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_every_format_gives_the_same_boxes(tmp_path, files, part, encoding):
    mark = "\ufeff" * (encoding == "utf-16")
    files = {path: text.removeprefix(mark).encode(encoding) for path, text in files.items()}
    records = [image.record for image in list_dataset(folder_of(tmp_path, files))]
    assert [(r.label, r.box) for r in records] == BOXES
    assert {(r.part, r.group) for r in records} == {(part, records[0].path)}


def pair(photo, annotation, text, stems="ab"):
    """The photos `a` and `b`, each with an annotation."""
    return {path.format(s): text for s in stems for path in (photo, annotation)}


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize(
    "files",
    [
        pair("VOC/JPEGImages/{}.jpg", "VOC/Annotations/{}.xml", VOC)
        | {f"VOC/ImageSets/Main/{n}.txt": t for n, t in [("trainval", "a\nb"), ("val", "b\r\n")]}
        | {"VOC/ImageSets/Main/mask_test.txt": "a 1", "VOC/ImageSets/Layout/test.txt": "a"},
        pair("obj_train_data/{}.jpg", "obj_train_data/{}.txt", YOLO)
        | {"obj.names": "no\nmask", "valid.txt": "data/obj_train_data/b.jpg"},
        pair("obj_Train_data/{}.jpg", "obj_Train_data/{}.txt", YOLO, "a")
        | pair("obj_Validation_data/{}.jpg", "obj_Validation_data/{}.txt", YOLO, "b")
        | {"obj.names": "no\nmask"},
        pair("{}2017/a.jpg", "annotations/instances_{}2017.json", COCO, ["train", "val"])
        | {f"test2017/{n}.jpg": "" for n in range(9)},
        {"images/a.jpg": "", "instances_train.json": COCO}
        | {"images/b.jpg": "", "instances_val.json": COCO.replace("a.jpg", "b.jpg")},
        {"images/a.jpg": "", "a1.xml": CVAT, "images/b.jpg": ""}
        | {"b1.xml": CVAT.replace("a.jpg", "b.jpg").replace("Train", "Validation")},
    ],
)
def test_an_exports_own_split_is_kept(tmp_path, files, packed):
    source = zipped(tmp_path / "a.zip", files) if packed else folder_of(tmp_path, files)
    records = sorted((image.record for image in list_dataset(source)), key=lambda r: r.path)
    assert [(r.part, r.label, r.box) for r in records] == [
        (part, *box) for part in ("train", "validation") for box in BOXES
    ]


def test_the_boxes_of_a_missing_photo_do_not_go_to_its_namesake(tmp_path):
    files = {"images/train/1.jpg": "", "labels/train/1.xml": VOC, "labels/test/1.xml": VOC}
    assert len(list_dataset(folder_of(tmp_path, files))) == len(BOXES)


def test_roboflows_copies_of_a_photo_share_a_group_and_captions_are_no_boxes(tmp_path):
    copies = {f"x_jpg.rf.{n}.{kind}": VOC for n in "12" for kind in ("jpg", "xml")}
    assert {i.record.group for i in list_dataset(folder_of(tmp_path / "a", copies))} == {"x_jpg"}
    captioned = folder_of(tmp_path / "b", {"cat/1.jpg": "", "cat/1.txt": "a cat", "dog/2.jpg": ""})
    assert [image.record.label for image in list_dataset(captioned)] == ["cat", "dog"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.xml": VOC[:99]}, r"a\.xml is not a Pascal VOC"),
        ({"a.xml": VOC.replace(">100</xmax", ">inf</xmax")}, "not four numbers"),
        ({"c.json": COCO[:150]}, r"c\.json is not a COCO"),
        ({"c.json": COCO.replace('"mask"', "null")}, "category 2 has no name"),
        ({"c.json": COCO.replace("200", "9" * 400)}, "too large"),
        ({"c.xml": CVAT[:99]}, r"c\.xml is not a CVAT"),
        ({"labels/a.txt": YOLO}, "no class names"),
        ({"a.txt": YOLO, "classes.txt": "only"}, "line 1.*no class 1"),
        ({"a.txt": "0 50 50 20 20", "classes.txt": "only"}, "from 0 to 1"),
        ({"a.txt": YOLO, "data.yaml": "names: 3"}, "does not list the class names"),
        ({"a.xml": VOC, "a.png": ""}, "could describe"),
        ({"cat/a.xml": VOC, "cat/a.jpg": "", "dog/a.jpg": ""}, "the photos in .* have none"),
    ],
)
def test_a_bad_annotation_names_its_fault(tmp_path, files, message):
    with pytest.raises(InvalidInputError, match=message):
        list_dataset(folder_of(tmp_path, files | {"a.jpg": ""}))


def test_datasets_merge_with_their_roles_and_new_labels(tmp_path):
    one = folder_of(tmp_path / "one", {"train/a/1.jpg": "", "test/b/2.jpg": "", "test/c/3.jpg": ""})
    two = folder_of(tmp_path / "two", {"x/4.jpg": ""})
    merged = list_datasets([(one, ""), (two, "train")], {"x": "a", "c": ""})
    assert {(i.record.path, i.record.label, i.record.part) for i in merged} == {
        ("one/train/a/1.jpg", "a", ""),
        ("one/test/b/2.jpg", "b", "test"),
        ("two/x/4.jpg", "a", "train"),
    }
    with pytest.raises(InvalidInputError, match="no image has the label 'y'"):
        list_datasets([(two, "")], {"y": "a"})


def test_each_face_goes_to_the_box_that_it_overlaps_most():
    assert match([(0, 0, 10, 10), (2, 0, 10, 10), (50, 50, 9, 9)], [(3, 0, 10, 10)]) == {1: 0}


def test_a_model_cannot_read_its_weights_from_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("secret").write_bytes(np.float32(0.05).tobytes())
    model = onnx.load(write_colour_model(tmp_path / "m.onnx"))
    del model.graph.node[2]
    scale = model.graph.initializer.add(name="scale", data_type=1, data_location=1)
    entry = scale.external_data.add(key="location")
    for entry.value in ("secret", str(tmp_path / "secret"), f"../..{tmp_path}/secret"):
        with pytest.raises(InvalidInputError, match="not a whole ONNX model"):
            Classifier(model.SerializeToString())


def tarred(files):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w:gz", compresslevel=0) as archive:
        for path in files:
            archive.addfile(tarfile.TarInfo(path))
    return file.getvalue()


def listing(name):
    def read(root, data):
        folder_of(root, {"a.jpg": "", "a.txt": YOLO, "classes.txt": "a\nb"} | {name: data})
        if name.startswith("whole"):
            (root / "a.txt").unlink()
        list_dataset(root / name if name.startswith("packed") else root)

    return read


READERS = {
    "manifest": (b'path,label,group\r\n"a.jpg",b,c\r\n', listing("manifest.csv")),
    "voc": (b'<?xml version="1.0" encoding="utf-8"?>' + VOC.encode(), listing("a.xml")),
    "yolo": (YOLO.encode(), listing("a.txt")),
    "yaml": (b"names:\n  0: a\n  1: 'b'\n", listing("data.yaml")),
    "coco": (COCO.encode(), listing("whole.json")),
    "cvat": (CVAT.encode(), listing("whole.xml")),
    "box table": (BOX_TABLE.encode(), listing("whole.csv")),
    "one-hot": (b"filename, a, b\na.jpg, 0, 1", listing("whole/_classes.csv")),
    "zip": (zipped(io.BytesIO(), PHOTOS).getvalue(), listing("packed.zip")),
    "tar": (tarred(PHOTOS), listing("packed.tgz")),
    "connection": (
        b'{"address": "a", "certificate": "BEGIN CERTIFICATE", "token": "t"}',
        lambda root, data: Credentials.read(folder_of(root, {"c": data}) / "c"),
    ),
    **{
        kind: (plain("red", kind, (9, 7)), lambda root, data: Picture(data).resized(4, 4))
        for kind in ("JPEG", "PNG", "TIFF")
    },
}


@pytest.mark.parametrize("reader", READERS)
@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 4), st.binary(max_size=4)), max_size=4))
def test_a_damaged_file_is_read_or_refused_and_never_a_crash(tmp_path_factory, reader, edits):
    sound, read = READERS[reader]
    if not (root := tmp_path_factory.getbasetemp() / f"fuzz {reader}").exists():
        read(root, sound)
    damaged = bytearray(sound)
    for place, length, new in edits:
        start = int(place * len(damaged))
        damaged[start : start + length] = new
    with suppress(InvalidInputError):
        read(root, bytes(damaged))


def test_a_tar_cut_between_two_files_is_refused(tmp_path):
    packed = Path(shutil.make_archive(tmp_path / "a", "tar", folder_of(tmp_path / "in", PHOTOS)))
    with tarfile.open(packed) as archive:
        last = archive.getmembers()[-1].offset
    packed.write_bytes(packed.read_bytes()[:last])
    with pytest.raises(InvalidInputError, match="cut short"):
        list_dataset(packed)


def test_a_chain_of_hard_links_counts_in_full(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "MAX_DATASET_BYTES", 2500)
    with tarfile.open(tmp_path / "a.tar", "w") as archive:
        for number in range(3):
            info = tarfile.TarInfo(f"a/{number}.jpg")
            if number:
                info.type, info.linkname = tarfile.LNKTYPE, f"a/{number - 1}.jpg"
            else:
                info.size = 1000
            archive.addfile(info, io.BytesIO(bytes(1000)))
    with pytest.raises(InvalidInputError, match="unpacks to more than"):
        list_dataset(tmp_path / "a.tar")
