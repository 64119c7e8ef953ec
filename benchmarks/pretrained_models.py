"""The pretrained models of the serving benchmarks, each searched once."""

from pathlib import Path

from harness import BUILD, real_data, swarmlens


def pretrained_model(photos: str = "beans", *, on_region: bool = False) -> Path:
    """The region is the middle quarter of the picture."""
    file = BUILD / f"{photos}{'_region' * on_region}.onnx"
    if not file.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        network = "mobilenetv3-small" if on_region else "efficientnet-b0"
        options = ["--space=pretrained", f"--set=networks={network}@224"]
        options += ["--region=0.25,0.25,0.5,0.5"] * on_region
        given = real_data("photos") / photos / "given"
        swarmlens("search", given, *options, "--out", file, "--home", BUILD / "home")
    return file
