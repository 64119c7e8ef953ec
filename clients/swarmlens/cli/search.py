"""The command that starts a search, and the options that it shares with a comparison."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from swarmlens.api.limits import MAX_IMAGE_BYTES
from swarmlens.api.names import method_file
from swarmlens.api.records import SearchSpec
from swarmlens.cli import datasets, inputs, options, outputs, parsing
from swarmlens.cli.running import STARTED
from swarmlens.errors import InvalidInputError
from swarmlens.models import MASK_MODEL

METHODS = (
    "guided, pso, gwo, woa, bat, bees, bayes, bayes-bees, evolution, de, tpe, cma-es, optuna-gp, "
    "mealpy, random, or FILE.py:CLASS."
)

Faces = Annotated[bool, typer.Option("--faces", help="Train on the largest face of each image.")]
Region = Annotated[
    str, typer.Option(metavar="X,Y,W,H", help="Look only at this part, in shares of the picture.")
]
Space = Annotated[
    str,
    typer.Option(
        metavar="S",
        help="pretrained, fine-tuned, compact, conv-dense, sections, or FILE.py:CLASS.",
    ),
]
Preset = Annotated[str, typer.Option(metavar="P", help="masks, mask-paper or bees-paper.")]
Trials = Annotated[
    int | None, typer.Option(metavar="N", help="How many candidates a method proposes.")
]
Seed = Annotated[
    int, typer.Option(metavar="N", min=0, max=2**32 - 1, help="Fixes split and search.")
]
ValidationShare = Annotated[
    float | None, typer.Option(metavar="0.2", help="The share of the rest that steers the search.")
]
Settings = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A bound or coefficient: epochs=5..20."),
]
Name = Annotated[str, typer.Option(metavar="ID", help="A name to find it by.")]
EstimateOnly = Annotated[bool, typer.Option("--estimate", help="Only say how long it would take.")]


def search(
    data: options.Datasets = None,
    train: options.InRole = None,
    validation: options.InRole = None,
    test: options.InRole = None,
    labels: options.Labels = None,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="MODEL.onnx",
            help="Fine-tune this model, or `masks`, the included one.",
        ),
    ] = None,
    faces: Faces = False,
    region: Region = "",
    method: Annotated[
        str,
        typer.Option(metavar="M", help=f"auto (the default), ladder, distil, taguchi, {METHODS}"),
    ] = "",
    space: Space = "",
    preset: Preset = "",
    time_limit: Annotated[
        str | None,
        typer.Option(
            "--time",
            metavar="90s",
            help="A hard limit for the whole command. Default, with no preset or --trials: 5m.",
        ),
    ] = None,
    trials: Trials = None,
    max_size: Annotated[
        str | None, typer.Option(metavar="500kB", help="A limit on the model file.")
    ] = None,
    max_latency: Annotated[
        str | None, typer.Option(metavar="0.5ms", help="A limit for one image, on one core.")
    ] = None,
    seed: Seed = 0,
    test_share: Annotated[
        float | None, typer.Option(metavar="0.2", help="The share of images kept for testing.")
    ] = None,
    validation_share: ValidationShare = None,
    settings: Settings = None,
    name: Name = "",
    out: options.OutFile = None,
    estimate: EstimateOnly = False,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    connection: options.ConnectionFile = None,
    face_detector: options.FaceDetectorFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Search for a classifier of DATA, score it and write it as ONNX."""
    from swarmlens.cli.progress import counting
    from swarmlens.cli.watching import JobWatcher

    spec = shared_spec(
        faces, region, space, preset, time_limit, trials, seed, validation_share, settings
    )
    spec = replace(
        spec,
        method=found_from_anywhere(method),
        test_share=test_share,
        max_size_bytes=None if max_size is None else parsing.parse_size(max_size),
        max_latency_ms=None if max_latency is None else parsing.parse_latency(max_latency),
    )
    outputs.require_place_for_model(out)
    start_model = b"" if start is None else _model_file(start)
    deadline = spec.time_limit_seconds and STARTED + spec.time_limit_seconds
    images = datasets.list_data(labels, data, train, validation, test, deadline=deadline)
    datasets.tell_of(images)
    if data and not (data[1:] or region or faces or start or preset or images[0].record.box):
        spec = replace(spec, region=datasets.drawn_region(data[0]))
    pass_detector_to_server(face_detector)
    with inputs.search_client(server, home, connection) as client:
        with counting("uploading", len(images)) as shown:
            created = client.start_search(
                images, spec, name=name, start_model=start_model, began=STARTED, on_progress=shown
            )
        watcher = JobWatcher(client, created.name, as_json)
        if estimate:
            watcher.estimate()
        else:
            watcher.see_through(out, server, home, connection)


def shared_spec(
    faces: bool,
    region: str,
    space: str,
    preset: str,
    time_limit: str | None,
    trials: int | None,
    seed: int,
    validation_share: float | None,
    settings: list[str] | None,
) -> SearchSpec:
    return SearchSpec(
        faces=faces,
        region=parsing.parse_region(region),
        space=found_from_anywhere(space),
        preset=preset,
        time_limit_seconds=None if time_limit is None else parsing.parse_duration(time_limit),
        trials=trials,
        seed=seed,
        validation_share=validation_share,
        settings=parsing.parse_pairs("--set", settings),
    )


def _model_file(name: str) -> bytes:
    file = MASK_MODEL if name == MASK_MODEL.stem else Path(name)
    if not file.is_file() or not 0 < file.stat().st_size <= MAX_IMAGE_BYTES:
        raise InvalidInputError(f"{file} is not a model file: name one, or `masks`")
    return file.read_bytes()


def found_from_anywhere(method: str) -> str:
    parts = method_file(method)
    return f"{Path(parts[0]).absolute()}:{parts[1]}" if parts else method


def pass_detector_to_server(face_detector: Path | None) -> None:
    if face_detector:
        # The path is checked here, since a server started with a wrong one outlasts the next try.
        if "SWARMLENS_FACE_DETECTOR" not in os.environ and not face_detector.is_file():
            raise InvalidInputError(f"the face detector {face_detector} is not a file")
        os.environ["SWARMLENS_FACE_DETECTOR"] = str(face_detector.absolute())
