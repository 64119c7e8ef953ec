"""The command that compares methods."""

from dataclasses import replace
from typing import Annotated

import typer

from swarmlens.api.records import ComparisonSpec
from swarmlens.cli import datasets, inputs, options, outputs
from swarmlens.cli.search import (
    METHODS,
    EstimateOnly,
    Faces,
    Name,
    Preset,
    Region,
    Seed,
    Settings,
    Space,
    Trials,
    ValidationShare,
    found_from_anywhere,
    pass_detector_to_server,
    shared_spec,
)
from swarmlens.errors import InvalidInputError


def compare(
    method: Annotated[
        list[str],
        typer.Option(
            metavar="M", help=f"Once for each: {METHODS} Its own settings may follow: pso,c1=1."
        ),
    ],
    data: options.Datasets = None,
    train: options.InRole = None,
    validation: options.InRole = None,
    test: options.InRole = None,
    labels: options.Labels = None,
    benchmark: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="Instead of DATA: nasbench201, hpolib, hpobench or bbob, or one of theirs, such "
            "as nasbench201/cifar100. It may be repeated.",
        ),
    ] = None,
    runs: Annotated[
        int, typer.Option(metavar="N", min=1, max=10_000, help="For each test share or benchmark.")
    ] = 10,
    test_share: Annotated[
        list[float] | None, typer.Option(metavar="0.2", help="Once for each share to test on.")
    ] = None,
    faces: Faces = False,
    region: Region = "",
    space: Space = "",
    preset: Preset = "",
    time_limit: Annotated[
        str | None,
        typer.Option(
            "--time", metavar="2h", help="Cut every trial's epochs alike to take about this long."
        ),
    ] = None,
    trials: Trials = None,
    seed: Seed = 0,
    validation_share: ValidationShare = None,
    settings: Settings = None,
    name: Name = "",
    out: options.ReportFile = None,
    estimate: EstimateOnly = False,
    server: options.SearchServer = None,
    home: options.HomeFolder = None,
    connection: options.ConnectionFile = None,
    face_detector: options.FaceDetectorFile = None,
    as_json: options.AsJson = False,
) -> None:
    """Compare methods on DATA or benchmarks, with equal budgets and paired seeds."""
    from swarmlens.cli.progress import counting
    from swarmlens.cli.watching import JobWatcher

    shared = shared_spec(
        faces, region, space, preset, time_limit, trials, seed, validation_share, settings
    )
    methods = tuple(map(found_from_anywhere, method))
    spec = ComparisonSpec(shared, methods, tuple(test_share or ()), runs, tuple(benchmark or ()))
    outputs.require_place_for_report(out)
    if bool(benchmark) == any((data, train, validation, test)) or (benchmark and labels):
        raise InvalidInputError("give either DATA or a --benchmark, such as nasbench201/cifar100")
    images = []
    if not benchmark:
        images = datasets.list_data(labels, data, train, validation, test)
        datasets.tell_of(images)
        pass_detector_to_server(face_detector)
    with inputs.search_client(server, home, connection) as client:
        if not benchmark:
            client.comparisons.create(spec, name=name, validate_only=True)
            with counting("uploading", len(images)) as shown:
                shared = replace(shared, dataset=client.upload_dataset(images, shown).name)
        created = client.comparisons.create(replace(spec, search=shared), name=name)
        watcher = JobWatcher(client, created.name, as_json)
        if estimate:
            watcher.estimate()
        else:
            watcher.see_through(out, server, home, connection)
