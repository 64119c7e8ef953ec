"""The studio, in a real browser whose webcam plays a file, with real training and serving."""

import http.client
import json
import os
import re
import stat
import subprocess
import sys
import tomllib
from contextlib import closing
from datetime import datetime
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image as Picture
from PIL import ImageDraw
from selenium.webdriver import Keys

from browsing import DESKTOP, PHONE, chromium
from network_cameras import Camera
from samples import BLUE, GREEN, GREY, RED, SWARMLENS, colour_graph, encoded, eventually, plain
from swarmlens import Search, SearchClient, SearchSpec, SearchState
from swarmlens.api.records import CropRule, Image, Model
from swarmlens.datasets import list_dataset, name_of
from swarmlens.studio.app import Studio
from swarmlens.studio.results import fingerprint_of, result_of, save_result, saved_result
from swarmlens.studio.setup_file import cameras_toml
from swarmlens.system.opencv import cv2
from swarmlens_core.model_file import with_metadata
from swarmlens_core.pictures import Picture as Decoded

QUICK = SearchSpec(space="pretrained", trials=1, settings={"networks": "mobilenetv3-large@160"})
MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def webcam(tmp_path_factory):
    (file := tmp_path_factory.mktemp("webcam") / "film.y4m").write_bytes(film("open", 0))
    return file


@pytest.fixture(scope="module")
def browser(require, webcam):
    with chromium(require, webcam) as opened:
        yield opened


@pytest.fixture
def page(browser):
    browser.resize(*DESKTOP)
    yield browser
    assert browser.script_errors() == []


def no_server():
    raise AssertionError("nothing is trained here")


def film(look, seed):
    """A gate in front of scenery that differs with the seed. A low rate spares the processor."""
    rng = np.random.default_rng(seed)
    scenery = Picture.fromarray(rng.integers(90, 200, (6, 8), np.uint8)).resize((320, 240))
    pen = ImageDraw.Draw(picture := scenery.convert("RGB"))
    for x in range(60, 280, 24) if look == "closed" else ():
        pen.rectangle((x, 40, x + 9, 210), RED)
    for y in range(60, 200, 40) if look == "covered" else ():
        pen.ellipse((80, y, 240, y + 30), BLUE)
    noisy = (np.asarray(picture) + rng.normal(0, 3, (240, 320, 3)) for _ in range(6))
    frames = (cv2.cvtColor(f.clip(0, 255).astype(np.uint8), cv2.COLOR_RGB2YUV_I420) for f in noisy)
    return b"FRAME\n".join([b"YUV4MPEG2 W320 H240 F6:1 Ip A1:1 C420jpeg\n", *map(bytes, frames)])


def labels_in(folder):
    return {image.record.path: image.record.label for image in list_dataset(folder)}


def with_photos(folder, **colours):
    for label, own in colours.items():
        (folder / label).mkdir(parents=True)
        for number, colour in enumerate(own):
            (file := folder / label / f"{number}.jpg").write_bytes(plain(colour))
            os.utime(file, (0, 0))
    return folder


def call(url, path, body=None, headers=()):
    parts = urlsplit(url)
    with closing(http.client.HTTPConnection(parts.netloc)) as connection:
        connection.request(
            "GET" if body is None else "POST", parts.path + path, body, dict(headers)
        )
        return (response := connection.getresponse()).status, response.read()


def test_from_an_empty_folder_to_a_verdict_and_through_a_correction(
    page, webcam, searches, tmp_path
):
    folder, seeds = tmp_path / "gate", iter(range(1, 100))

    def point_at(look, shown_by):
        webcam.write_bytes(film(look, next(seeds)))
        for choice in ("", "webcam:"):
            page.choose("#sources", choice)
        page.find(shown_by)

    def verdict():
        eventually(lambda: "%" in page.text("#labels"))
        return page.text("#verdict")

    with Studio(folder, lambda: SearchClient(searches.address), QUICK) as studio:
        page.open(studio.url)
        page.says("#lacks", "Add two classes")
        for label in ("open", "closed"):
            page.find("#new-class input").send_keys(label, Keys.ENTER)
            page.says("#lacks", f"“{label}” has no photos")
            for recording in (1, 2, 3):
                point_at(label, "#record.armed")
                page.actions().click_and_hold(page.find("#record")).perform()
                eventually(lambda: re.search(r"\d photos", page.text("#record")))
                page.actions().release().perform()
                page.says("#photos-head", f"{recording} recording")
        page.click("[name=region]")
        picture = page.find(".drawing")
        x, y = (round(0.4 * picture.size[side]) for side in ("width", "height"))
        drag = page.actions().move_to_element_with_offset(picture, -x, -y).click_and_hold()
        drag.move_by_offset(2 * x, 2 * y).release().perform()
        page.says("#region", "Change the region")

        page.click("nav [href='#train']")
        page.click("#start")
        eventually(lambda: re.search("up to date|failed", page.text("#trainer")))
        assert "Right on" in page.text("#result"), page.text("#train")
        images = list_dataset(folder)
        assert len({image.record.group for image in images} - {""}) == 6
        first = searches.get_search(saved_result(studio.folder).search)
        assert first.spec.dataset == name_of(images)
        assert first.spec.region == pytest.approx((0.1, 0.1, 0.8, 0.8), abs=0.01)

        page.click("nav [href='#try']")
        for label in ("open", "closed"):
            point_at(label, "[name='file open']")
            eventually(lambda label=label: verdict() == label)
        # The model has never seen a covered gate, which is given the class that it does not say.
        point_at("covered", "[name='file open']")
        right = "open" if verdict() == "closed" else "closed"
        for filed in (1, 2, 3):
            page.click(f"[name='file {right}']")
            eventually(lambda filed=filed: len(labels_in(folder)) == len(images) + filed)
            point_at("covered", "[name='file open']")
        page.click("#train-again")
        page.says("#retrain", "Training")
        eventually(lambda: not page.text("#retrain"))
        assert verdict() == right
        assert first.name not in [search.name for search in searches.list_searches()]

        downloads = {"behavior": "allow", "downloadPath": str(tmp_path)}
        page.driver.execute_cdp_cmd("Browser.setDownloadBehavior", downloads)
        page.click("nav [href='#use']")
        for button, name in (("#get-model", "gate.onnx"), ("#get-setup", "cameras.toml")):
            page.click(button)
            eventually(lambda name=name: (tmp_path / name).exists())
    view = {"model": "gate.onnx", "keep": str(folder / ".review")}
    assert tomllib.loads((tmp_path / "cameras.toml").read_text()) == {
        "cameras": {"gate": {"source": "0", "views": {"gate": view}}}
    }
    assert (tmp_path / "gate.onnx").read_bytes() == (folder / ".studio/model.onnx").read_bytes()


def test_training_can_be_cancelled_and_says_why_it_failed(page, searches, stripes, tmp_path):
    (folder := tmp_path / "data").mkdir()
    for label in ("across", "down"):
        (folder / label).symlink_to(stripes / label)
    addresses = iter([searches.address, f"{searches.address},{searches.address}"])
    endless = SearchSpec(space="pretrained", trials=5000, settings=QUICK.settings)
    before = {search.name for search in searches.list_searches()}
    with Studio(folder, lambda: SearchClient(next(addresses)), endless) as studio:
        page.open(studio.url + "#train")
        page.click("#start")
        eventually(lambda: {search.name for search in searches.list_searches()} != before)
        page.click("[name=train]")
        page.says("#trainer", "Training was cancelled")
        assert {search.name for search in searches.list_searches()} == before
        page.click("#start")
        page.says("#trainer", "Training failed. A search server has no replicas")


def test_photos_are_sorted_by_keyboard_and_brought_back(page, tmp_path):
    folder = with_photos(tmp_path, a=[RED] * 400, b=[BLUE], **{MARKUP: [GREEN]})
    with Studio(folder, no_server) as studio:
        page.open(studio.url)
        page.says("#photos-head", MARKUP)
        page.press("2")
        page.says("#photos-head", "400 photos")
        assert 0 < len(page.each(".tile", "1")) < 100
        page.find("#grid").send_keys(Keys.END, " ", Keys.ARROW_LEFT, " ")
        chosen = eventually(lambda: page.each("[aria-selected=true]", "e.title"))
        page.press("3")
        page.says("#toast", "Moved 2 photos to “b”")
        assert [labels_in(folder)[path.replace("a/", "b/")] for path in chosen] == ["b", "b"]
        page.press(Keys.HOME, Keys.DELETE)
        page.says("#classes", "Removed")
        assert "a/0.jpg" not in labels_in(folder)
        page.actions().key_down(Keys.CONTROL).send_keys("z").key_up(Keys.CONTROL).perform()
        page.says("#toast", "Undone")
        assert "a/0.jpg" in labels_in(folder)
        tile = page.find(".tile[title='a/0.jpg']")
        page.actions().drag_and_drop(tile, page.find("[name='bin b']")).perform()
        page.says("#toast", "Moved 1 photo to “b”")

        page.click("[name='Rename the class']")
        page.press("b", Keys.ENTER)
        page.says("#toast", "There is a class “b” already")
        page.click("[name='Remove the class']")
        page.click("[name='bin /removed']")
        page.click(".tile")
        page.click("#photos-head .primary")
        page.says("#toast", "Put back 1 photo")
        assert list(labels_in(folder).values()).count("a") == 1
    page.click("#undo")
    page.says("#banner", "The studio has stopped")


def test_dropped_folders_become_classes_and_a_video_a_recording(page, tmp_path):
    dropped = with_photos(tmp_path / "dropped", cats=[RED, GREEN], dogs=[BLUE])
    (dropped / "cats/broken.jpg").write_bytes(b"no picture")
    (dropped / "cats/notes.txt").write_text("notes")
    (dropped / "cats/deep.tiff").write_bytes(encoded(np.eye(8, dtype=np.uint16) * 900, "TIFF"))
    writer = cv2.VideoWriter(
        str(dropped / "dogs/w.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 9, (8, 8)
    )
    for shade in range(5):
        writer.write(np.full((8, 8, 3), 40 * shade, np.uint8))
    writer.release()
    with Studio(tmp_path / "data", no_server) as studio:
        page.open(studio.url)
        page.find("#no-photos")
        data = {"items": [], "files": [str(dropped)], "dragOperationsMask": 1}
        for kind in ("dragEnter", "dragOver", "drop"):
            event = {"type": kind, "x": 500, "y": 300, "data": data}
            page.driver.execute_cdp_cmd("Input.dispatchDragEvent", event)
        page.says("#toast", "Added 9 photos. Left out 1 file: dropped/cats/broken.jpg, as it is")
        records = [image.record for image in list_dataset(studio.folder.root)]
        assert [r.label for r in records] == ["cats"] * 3 + ["dogs"] * 6
        assert [r.group for r in records if r.group] == [records[-1].group] * 5
        page.press("1")
        eventually(lambda: page.each(".tile img", "e.naturalWidth > 0") == [True] * 3)
        page.click("#undo")
        page.says("#no-photos", "No photos of “cats”")


def test_suspects_and_kept_frames_are_corrected_on_a_phone(page, tmp_path):
    long = "blue" + "_and_more" * 6
    folder = with_photos(tmp_path, red=[RED, BLUE], green=[GREEN], **{long: [BLUE]})
    (folder / ".review").mkdir()
    for number, colour in enumerate((GREEN, BLUE, GREY)):
        (file := folder / f".review/{number}_gate_gate.jpg").write_bytes(plain(colour))
        os.utime(file, (0, 0))
    with Studio(folder, no_server) as studio, Camera("http", GREEN) as camera:
        model = Model(2, ("red", "green", long), CropRule(16, 16), (0.8,) * 3, unknown_below=0.5)
        studio.folder.own_file("model.onnx").write_bytes(with_metadata(colour_graph(), model))
        suspect = Image("red/1.jpg", "red", predicted=long, suspected=long)
        facts = {"state": SearchState.SUCCEEDED, "create_time": datetime.now(), "spec": QUICK}
        search = Search(name="s", suspects=(suspect,), warnings=("record more",), **facts)
        photos, fingerprint = studio.folder.inventory.photos, fingerprint_of(studio.folder)
        save_result(studio.folder, result_of(search, [suspect], photos, fingerprint))
        page.resize(*PHONE)
        page.open(studio.url + "#train")
        for words in ("No score yet", "Record more.", f"red taken for {long}", "Labels to check"):
            page.says("#result", words)
        page.click(".accept")
        page.says("#trainer", "has changed since training")
        assert labels_in(folder)[f"{long}/1.jpg"] == long

        page.click("nav [href='#try']")
        page.click("#show-review")
        for said, key in (("green", "2"), (long, Keys.ARROW_RIGHT), ("unknown", Keys.DELETE)):
            page.says("#verdict", said)
            page.press(key)
        page.says("#toast", "Removed 1 photo")
        assert labels_in(folder)["green/0_gate_gate.jpg"] == "green"
        assert [file.name for file in (folder / ".review").iterdir()] == ["1_gate_gate.jpg"]

        page.click("#show-live")
        for source, where, words in (
            (folder / "green", ".stage", "start the studio with --source"),
            (camera.url, "#verdict", "green"),
        ):
            page.choose("#sources", "other")
            page.press(str(source), Keys.ENTER)
            page.says(where, words)
        for screen in ("collect", "train", "use", "try"):
            page.click(f"nav [href='#{screen}']")
            page.find(f"#{screen}")
            assert page.each("html", "e.scrollWidth <= e.clientWidth") == [True]
        camera.server_close()
        page.says(".stage", "The camera is lost")
        assert page.text("#verdict") == "–"


def test_only_its_own_page_with_the_token_gets_in(tmp_path):
    with Studio(with_photos(tmp_path, a=[RED]), no_server) as studio:
        bare, add = studio.url.rsplit("/", 2)[0], json.dumps({"name": "b"})
        for url, headers in (
            (f"{bare}/", {}),
            (f"{studio.url[:-2]}/", {}),
            (studio.url, {"Host": "example.test"}),
            (studio.url, {"Origin": "http://example.test"}),
            (studio.url, {"Origin": "http://127.0.0.1:9000"}),
            (studio.url, {"Origin": "null"}),
        ):
            for path, body in (("", None), ("progress", None), ("add-class", add)):
                assert call(url, path, body, headers)[0] == 403
        assert studio.folder.labels == ["a"]
        assert call(studio.url, "add-class", add, {"Origin": bare})[0] == 200


def test_no_request_reaches_outside_the_folder(tmp_path):
    outside = with_photos(tmp_path / "outside", private=[BLUE]) / "private/0.jpg"
    folder = with_photos(tmp_path / "data", a=[RED])
    (folder / "a/link.jpg").symlink_to(outside)
    with Studio(folder, no_server) as studio:
        by_path = {photo.path: photo.id for photo in studio.folder.inventory.photos}
        status, thumbnail = call(studio.url, f"pictures/{by_path['a/0.jpg']}?region=0,0,0.5,1")
        assert (status, Decoded(thumbnail).width, Decoded(thumbnail).height) == (200, 32, 48)
        for path, body in (
            (f"pictures/{by_path['a/link.jpg']}", None),
            (f"verdicts/{by_path['a/link.jpg']}", None),
            ("pictures/..%2Foutside%2Fprivate%2F0.jpg", None),
            ("studio/..%2Fapp.py", None),
            ("photos?label=../outside&name=x.jpg", plain(RED)),
            ("photos?label=a&name=x.html", plain(RED)),
            ("rename-class", json.dumps({"label": "a", "name": "../outside/b"})),
            ("set-region", json.dumps({"region": [0.5, 0, 0.6, 1]})),
            ("move", json.dumps({"ids": 7})),
            ("move", "[]"),
        ):
            assert 400 <= call(studio.url, path, body)[0] < 500, path
        query = urlencode({"label": "a", "name": "../../outside/x.jpg"})
        assert call(studio.url, f"photos?{query}", plain(RED))[0] == 200
    assert [file for file in (tmp_path / "outside").rglob("*") if file.is_file()] == [outside]
    assert "a/x.jpg" in labels_in(folder)


LETTERS = "".join(map(chr, range(0xA1))) + "é猫\u2028\ufeff\U0001f6aa"


@given(st.text(LETTERS), st.text(LETTERS.replace("/", ""), min_size=1))
def test_any_source_and_folder_stay_text_in_the_cameras_file(source, name):
    (camera,) = tomllib.loads(cameras_toml(Path("/", name), source))["cameras"].values()
    (view,) = camera["views"].values()
    assert (camera["source"], view["keep"]) == (source.strip(), str(Path("/", name, ".review")))


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        ("rtsp://me:hunter2@x@cam:554/a@b", "rtsp://me:${CAMERA_PASSWORD}@cam:554/a@b"),
        ("rtsp://me:${MINE}@cam/", "rtsp://me:${MINE}@cam/"),
        ("http://cam:81/a@b", "http://cam:81/a@b"),
    ],
)
def test_the_cameras_file_takes_a_password_from_the_environment(typed, written):
    assert tomllib.loads(cameras_toml(Path("/a"), typed))["cameras"]["a"]["source"] == written


def test_the_command_hands_the_browser_its_token_in_a_private_file(page, tmp_path):
    told = tmp_path / "told"
    (stand_in := tmp_path / "browser.py").write_text(
        f"import pathlib, sys; pathlib.Path({str(told)!r}).write_text(sys.argv[1])"
    )
    (still := tmp_path / "still.png").write_bytes(plain(GREEN, "PNG"))
    command = [*SWARMLENS, "studio", "--home", "home", "--source", still.name]
    env = os.environ | {"BROWSER": f"{sys.executable} {stand_in} %s"}
    with subprocess.Popen(command, cwd=tmp_path, env=env, stderr=subprocess.PIPE) as running:
        try:
            address = eventually(lambda: told.exists() and told.read_text())
            (file,) = (tmp_path / "photos/.studio").iterdir()
            assert (address, stat.S_IMODE(file.stat().st_mode)) == (file.as_uri(), 0o600)
            page.open(address)
            page.click("#record")
            page.says(".stage", "The file has finished")
        finally:
            running.terminate()
        assert b"Traceback" not in running.stderr.read()
    assert (running.returncode, file.exists()) == (0, False)
