"""The command that scores a served model on a dataset."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from swarmlens.api.names import id_of, search_name
from swarmlens.api.records import TEST, Image
from swarmlens.cli import datasets, inputs, options
from swarmlens.cli.running import say
from swarmlens.errors import InvalidInputError

if TYPE_CHECKING:
    from swarmlens.datasets import ListedImage


def evaluate(
    data: options.Data,
    server: options.InferenceServer = None,
    connection: options.ConnectionFile = None,
    model: options.ModelName = "",
    cropped: options.Cropped = False,
    labels: options.Labels = None,
    least_box: Annotated[
        int,
        typer.Option("--min-box", metavar="PIXELS", help="Pass over boxes with a shorter side."),
    ] = 0,
    test_of: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Score only the images that this search kept for testing."),
    ] = None,
    search_server: options.SearchServer = None,
    home: options.HomeFolder = None,
    as_json: options.AsJson = False,
) -> None:
    """Score the served model on DATA, or on its test folder if it has one."""
    from swarmlens.api.inference_client import InferenceClient
    from swarmlens.cli import results
    from swarmlens.cli.progress import counting
    from swarmlens.datasets import name_of
    from swarmlens.scoring import evaluation

    listed = datasets.list_data(labels, [data])
    with InferenceClient(server, model=model, connection=connection) as client:
        served = client.get_model()
        chosen = [image for image in listed if image.record.part == TEST] or listed
        if served.folds and test_of:
            raise InvalidInputError(
                f"{test_of} was cross-validated, so none of its images were set aside: "
                "score it on new ones, or search again with --test-share"
            )
        if served.folds and served.dataset == name_of(listed):
            say("note: the model has learnt from these images, so this score flatters it")
        elif not test_of and chosen is listed and served.dataset == name_of(listed):
            say(
                "note: the model was trained on most of these images, so this score flatters it; "
                f"add --test-of {id_of(served.search)} to score its test images alone"
            )
        expected: dict[tuple[str, tuple[float, ...]], str] = {}
        if test_of:
            if served.search != search_name(test_of):
                raise InvalidInputError(
                    f"the served model is from {served.search}, which may have trained on the test "
                    f"images of {test_of}: serve that search's model"
                )
            with inputs.search_client(
                search_server, home, connection if search_server else None
            ) as searches:
                used = searches.list_images(test_of)
            expected = _test_predictions(used, data)
            chosen = _test_images(listed, set(expected), data)
        with counting("classifying", len(chosen)) as on_progress:
            result = evaluation.evaluate(
                client, chosen, cropped=cropped, least_box=least_box, on_progress=on_progress
            )
    same = sum(i.predicted == expected[i.path, i.box] for i in result.images) if test_of else None
    if as_json:
        results.print_json(results.evaluation_json(result, same))
    else:
        results.print_evaluation(result, same, of_faces=served.crop.faces and not cropped)


def _test_predictions(used: list[Image], data: Path) -> dict[tuple[str, tuple[float, ...]], str]:
    """Among several datasets, a search knows each image under its dataset's name."""
    from swarmlens.datasets.merging import namesake_of, prefix_of

    if any(image.path.startswith(namesake_of(data)) for image in used):
        raise InvalidInputError(
            f"the search had several datasets named {data.resolve().name}, so their test images "
            "cannot be told apart: see `swarmlens images`"
        )
    tested = [image for image in used if image.part == TEST]
    prefix = prefix_of(data)
    own = [image for image in tested if image.path.startswith(prefix)]
    if (data / prefix).exists() or not own:
        own, prefix = tested, ""
    return {(image.path.removeprefix(prefix), image.box): image.predicted for image in own}


def _test_images(
    images: list["ListedImage"], wanted: set[tuple[str, tuple[float, ...]]], data: Path
) -> list["ListedImage"]:
    if missing := wanted - {(image.record.path, image.record.box) for image in images}:
        raise InvalidInputError(
            f"{data} lacks {min(missing)[0]}: give the data that the search used"
        )
    return [image for image in images if (image.record.path, image.record.box) in wanted]
