"""Editing a dataset's folder, which a search must go on reading as the editor shows it."""

import os
import unicodedata
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from samples import RED, plain
from swarmlens import Frame
from swarmlens.datasets import list_dataset
from swarmlens.datasets.editing import EditableFolder
from swarmlens.errors import ForbiddenError, InvalidInputError, NotFoundError, NotReadyError
from swarmlens.studio.advice import lacks_of
from swarmlens.studio.uploads import Uploads
from swarmlens.watch import Observation
from swarmlens.watch.outputs.recorder import Recorder
from swarmlens.watch.sources.source import Shot


def folder_with(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(path)
    return EditableFolder(root)


def ids(folder, *paths):
    known = {p.path: p.id for p in folder.inventory.photos + folder.removed + folder.to_review}
    return [known[path] for path in paths]


def searched(folder):
    return {i.record.path: i.record.label for i in list_dataset(folder.root)}


def contents(root):
    files = (file for file in root.rglob("*.jpg"))
    return {file.relative_to(root).as_posix(): file.read_text() for file in files}


ACTIONS = st.tuples(
    st.sampled_from(["class", "rename", "drop", "add", "move", "remove", "restore"]),
    st.sampled_from(["cat", "dog", "Cat", "removed", "bird"]),
    st.integers(0, 9),
)


@given(st.lists(ACTIONS, max_size=10), st.sampled_from([("",), ("train/", "test/"), ("all/",)]))
def test_edits_lose_nothing_agree_with_a_search_and_can_be_undone(tmp_path_factory, actions, tops):
    root = tmp_path_factory.mktemp("edited")
    paths = [f"{top}{label}/{n}.jpg" for top in tops for label in ("cat", "dog") for n in (1, 2)]
    folder, added = folder_with(root, *paths), []
    before = contents(root)
    for kind, name, n in actions:
        label = folder.labels[n % len(folder.labels)] if folder.labels else ""
        photos = [p.id for p in folder.inventory.photos + folder.removed][n::3]
        with suppress(InvalidInputError, NotFoundError):
            match kind:
                case "class":
                    folder.add_class(name)
                case "rename":
                    folder.rename_class(label, name)
                case "drop":
                    folder.remove_class(label)
                case "add":
                    folder.add(label, "1.jpg", (text := f"new {len(added)}").encode())
                    added.append(text)
                case "move":
                    folder.move(photos, label)
                case "remove":
                    folder.remove(photos)
                case "restore":
                    folder.restore(photos)
        assert sorted(contents(root).values()) == sorted(paths + added)
        if folder.inventory.photos:
            assert searched(folder) == {p.path: p.label for p in folder.inventory.photos}
        assert EditableFolder(root).labels == folder.labels
    while folder.last_edit:
        folder.undo()
    assert {path: text for path, text in contents(root).items() if text not in added} == before
    assert (folder.labels, set(searched(folder))) == (["cat", "dog"], set(paths))


def test_a_recording_stays_one_group_wherever_its_frames_go(tmp_path):
    Recorder(tmp_path, "open").show(Observation(Shot(Frame(0, plain(RED))), None))
    folder = EditableFolder(tmp_path)
    folder.add_class("shut")
    uploads = Uploads(folder)
    frames = [uploads.add_photo("shut", plain(RED), "", recording=r)[0] for r in "aaab"]
    folder.move([frames[0].id], "open")
    folder.rename_class("open", "ajar")
    groups = {}
    for image in list_dataset(tmp_path):
        groups.setdefault(image.record.group, []).append(image.record.label)
    assert sorted(map(sorted, groups.values())) == [["ajar"], ["ajar", "shut", "shut"], ["shut"]]
    assert "" not in groups
    assert [lack.text[:30] for lack in lacks_of(folder)] == [
        "“ajar” needs 1 more recording,",
        "“shut” needs 1 more recording,",
    ]


@pytest.mark.parametrize(
    "name",
    [" ", "../up", "a\\b", ".hidden", "=1+1", "NUL", "x" * 61, "No_Mask", "test", "Unlabeled"],
)
def test_a_name_that_would_not_be_a_class_of_its_own_is_refused(tmp_path, name):
    folder = folder_with(tmp_path, "no mask/1.jpg", "mask/1.jpg")
    with pytest.raises(InvalidInputError):
        folder.add_class(name)
    assert folder.labels == ["mask", "no mask"]


def test_classes_may_have_ordinary_names_that_look_like_parts(tmp_path):
    folder, names = EditableFolder(tmp_path), ("valid", "invalid", "खुला", "test tube")
    for number, name in enumerate(names, 1):
        folder.add(folder.add_class(name), "1.jpg", b"1")
        folder.refresh()
        assert (len(folder.inventory.photos), folder.inventory.problem) == (number, "")
    assert set(searched(folder).values()) == set(names)
    with pytest.raises(InvalidInputError, match="part of the split"):
        folder.add_class("train")


def test_new_photos_join_the_training_part_and_moved_ones_keep_theirs(tmp_path):
    accented = unicodedata.normalize("NFD", "été")
    paths = [f"{label}/{part}/1.jpg" for label in ("a", accented) for part in ("train", "test")]
    folder = folder_with(tmp_path, *paths)
    folder.add("été", "C:\\Users\\me\\..\\new.JPG", b"new")
    folder.move(ids(folder, "a/test/1.jpg"), "été")
    found = {i.read(): (i.record.path, i.record.part) for i in list_dataset(tmp_path)}
    assert found[b"new"] == ("été/train/new.JPG", "train")
    assert found[b"a/test/1.jpg"] == ("été/test/1 (2).jpg", "test")
    assert {file.name for file in tmp_path.iterdir()} == {"a", accented}


def test_loose_photos_and_empty_folders_can_be_sorted_out(tmp_path):
    (tmp_path / "spare").mkdir()
    folder = folder_with(tmp_path, "1.jpg", "2.jpg", "a/3.jpg", "a/3.mov", "a/.DS_Store")
    assert [lack.text for lack in lacks_of(folder) if lack.blocks] == [
        "Move 2 unsorted photos to a class.",
        "“spare” has no photos: add some, or remove it.",
    ]
    folder.remove_class("spare")
    folder.move(ids(folder, "a/3.jpg"), folder.add_class("b"))
    assert not (tmp_path / "a").exists()
    folder.move(ids(folder, "1.jpg", "2.jpg"), "a")
    assert searched(folder) == {"a/1.jpg": "a", "a/2.jpg": "a", "b/3.jpg": "b"}
    assert (tmp_path / "b/3.mov").exists()


def test_removed_photos_outlast_the_program_and_follow_a_renamed_class(tmp_path):
    folder = folder_with(tmp_path, "a/1.jpg", "a/2.jpg", "b/1.jpg", ".review/kept.jpg")
    folder.remove(ids(folder, "a/1.jpg", ".review/kept.jpg"))
    folder.rename_class("a", "c")
    folder = EditableFolder(tmp_path)
    folder.restore([photo.id for photo in folder.removed])
    assert searched(folder) == {"b/1.jpg": "b", "c/1.jpg": "c", "c/2.jpg": "c"}
    assert [photo.name for photo in folder.to_review] == ["kept.jpg"]


def test_an_edit_that_would_relabel_other_photos_is_taken_back(tmp_path):
    folder = folder_with(tmp_path, "cat/monday/1.jpg", "cat/tuesday/1.jpg", "dog/1.jpg")
    with pytest.raises(InvalidInputError, match="other folders for the classes"):
        folder.remove_class("dog")
    assert sorted(searched(folder).values()) == ["cat", "cat", "dog"]


def test_a_folder_that_a_table_labels_is_shown_but_not_edited(tmp_path):
    (tmp_path / "manifest.csv").write_text("path,label\na/1.jpg,a\nb/1.jpg,b\n")
    folder = folder_with(tmp_path, "a/1.jpg", "b/1.jpg")
    with pytest.raises(NotReadyError, match="table"):
        folder.move(ids(folder, "a/1.jpg"), "b")
    assert folder.labels == ["a", "b"]


def test_nothing_is_edited_through_a_link_or_while_it_is_read(tmp_path):
    outside = folder_with(tmp_path / "outside", "1.jpg").root
    folder = folder_with(tmp_path / "data", "a/1.jpg")
    (folder.root / "b").symlink_to(outside)
    folder.refresh()
    for edit in (
        lambda: folder.add("b", "2.jpg", b"2"),
        lambda: folder.remove(ids(folder, "b/1.jpg")),
        lambda: folder.move(ids(folder, "a/1.jpg"), "b"),
        lambda: folder.remove_class("b"),
    ):
        with pytest.raises(ForbiddenError):
            edit()
    assert os.listdir(outside) == ["1.jpg"]  # noqa: PTH208
    with folder.held(), pytest.raises(NotReadyError, match="being read"):
        folder.remove(ids(folder, "a/1.jpg"))
