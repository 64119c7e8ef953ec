"""Times the studio in Chromium: with 10,000 photos, and with a live picture."""

import io
import shutil
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image, ImageOps
from selenium.webdriver import Keys

from harness import HERE, real_data
from swarmlens.datasets.editing import EditableFolder
from swarmlens.launch import ServerProcess
from swarmlens.studio.results import saved_result

sys.path.append(str(HERE.parent / "tests"))
from browsing import chromium
from samples import SWARMLENS, eventually

LOADED = "e.naturalWidth > 0 || e.getBoundingClientRect().top > innerHeight"
# Gives the milliseconds between the frames that are drawn while the page scrolls.
SCROLL = """const [pixels, done] = arguments, times = [];
const step = time => {
  times.push(time);
  scrollBy(0, pixels);
  if (times.length < 180) requestAnimationFrame(step);
  else done(times.slice(1).map((time, index) => time - times[index]));
};
requestAnimationFrame(step);"""
# Gives how many pictures were drawn, and how many verdicts came, in five seconds.
LIVE = """const done = arguments[0];
const pen = document.querySelector("#camera canvas, .preview canvas").getContext("2d");
const draw = CanvasRenderingContext2D.prototype.drawImage;
let drawn = 0, answered = 0;
pen.drawImage = (...all) => { drawn++; draw.apply(pen, all); };
new PerformanceObserver(list => answered += list.getEntries().filter(
  e => e.name.endsWith("classify") && e.responseStatus === 200).length).observe({type: "resource"});
setTimeout(() => done([drawn, answered]), 5000);"""


@contextmanager
def studio(folder, *options):
    command = [*SWARMLENS, "studio", folder, "--no-browser", "--home", folder.parent / "home"]
    with subprocess.Popen([*command, *options], stderr=subprocess.PIPE, text=True) as running:
        try:
            yield running.stderr.readline().removeprefix("studio: ").strip()
        finally:
            running.terminate()


@contextmanager
def timed(what):
    began = time.perf_counter()
    yield
    print(f"  {what}: {time.perf_counter() - began:.2f} s", flush=True)


def many_photos(page, folder):
    began = time.perf_counter()
    with studio(folder) as url:
        print(f"  the command prints its address: {time.perf_counter() - began:.2f} s")
        with timed("from opening the page until it can be used"):
            page.open(url)
            page.find(".tile")
        with timed("and then until every photo in view is there"):
            eventually(lambda: all(page.each(".tile img", LOADED)))
        for pixels in (20, 600):
            gaps = sorted(page.driver.execute_async_script(SCROLL, pixels))
            rate, slowest = 1000 / statistics.mean(gaps), gaps[-1]
            print(f"  scrolling {pixels} px a frame: {rate:.0f} frames/s, slowest {slowest:.0f} ms")
        page.find("#grid").send_keys(Keys.HOME, " ")
        with timed("moving one photo"):
            page.press("2")
            page.says("#toast", "Moved 1 photo")
        page.find("#grid").send_keys(Keys.CONTROL, "a")
        with timed("moving 4,999 photos"):
            page.press("2")
            page.says("#toast", "Moved 4,999 photos")


def with_large_photos(folder, flowers):
    """Its 10,000 names are hard links to 50 photos of 12 megapixels, to save the disk."""
    (originals := folder.with_name("originals")).mkdir()
    for number, file in enumerate(sorted(flowers.glob("*/*.jpg"))[:50]):
        Image.open(file).resize((4000, 3000)).save(originals / f"{number}.jpg", quality=92)
    for number in range(10_000):
        (own := folder / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (own / f"{number}.jpg").hardlink_to(originals / f"{number // 2 % 50}.jpg")
    return folder


def live(page, folder, film):
    with studio(folder, "--source", film) as url:
        page.open(url + "#train")
        with timed("training"):
            page.click("#start")
            page.says("#trainer", "up to date")
        result = saved_result(EditableFolder(folder))
        print(f"  the model takes {result.latency_ms:.1f} ms a picture")
        page.click("nav [href='#try']")
        for name, choice in (("webcam", "webcam:"), ("video file", f"source:{film}")):
            page.choose("#sources", choice)
            page.says("#rate", "verdicts")
            drawn, answered = page.driver.execute_async_script(LIVE)
            print(f"  {name}: {drawn / 5:.1f} pictures and {answered / 5:.1f} verdicts a second")


def preview(page, model, film):
    with ServerProcess("inference", model) as server:
        command = [*SWARMLENS, "camera", film, "--server", server.address, "--preview"]
        pipes = {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
        with subprocess.Popen([*command, "--preview-port=0"], **pipes, text=True) as running:
            page.open(running.stderr.readline().removeprefix("preview: "))
            page.says("#pace", "frames/s")
            drawn, _ = page.driver.execute_async_script(LIVE)
            running.terminate()
    print(f"  the video file in the preview: {drawn / 5:.1f} pictures a second")


def write_film(file, photo):
    """It pans over a photo at 640×480. As a video file, it plays at 25 frames a second."""
    picture, frames = ImageOps.fit(Image.open(photo), (700, 480)), io.BytesIO()
    for number in range(600):
        picture.crop((number % 60, 0, 640 + number % 60, 480)).save(frames, "JPEG", quality=90)
    file.write_bytes(frames.getvalue())
    return file


def main():
    flowers, parts = real_data("photos") / "flowers", sys.argv[1:] or ["photos", "live"]
    with TemporaryDirectory() as name:
        scratch = Path(name)
        film = write_film(scratch / "film.mjpeg", min(flowers.glob("unseen/sunflowers/*")))
        with chromium(webcam=film) as page:
            if "photos" in parts:
                print("10,000 photos of 113 px")
                many_photos(page, shutil.copytree(real_data("cracks"), scratch / "cracks"))
                print("10,000 photos of 12 megapixels")
                many_photos(page, with_large_photos(scratch / "large", flowers / "given"))
            if "live" in parts:
                print("the default model of 150 flowers, at 640×480")
                live(page, shutil.copytree(flowers / "given", scratch / "flowers"), film)
                preview(page, scratch / "flowers/.studio/model.onnx", film)


if __name__ == "__main__":
    main()
