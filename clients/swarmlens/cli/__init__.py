"""The `swarmlens` command. Commands import what they need when they run, so help is quick."""

import typer

from swarmlens.cli import (
    camera,
    classify,
    compare,
    evaluate,
    events,
    manage,
    pair,
    pi,
    search,
    studio,
    unattended,
)
from swarmlens.cli.running import VERSION_HELP, run

app = typer.Typer(
    help="Turn a folder of labelled images into a small ONNX classifier, and serve it to cameras.",
    epilog=VERSION_HELP,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
app.command()(studio.studio)
app.command()(search.search)
app.command()(compare.compare)
app.command("list")(manage.list_jobs)
app.command()(manage.watch)
app.command()(manage.trials)
app.command()(manage.front)
app.command()(manage.images)
app.command()(manage.cancel)
app.command()(manage.resume)
app.command()(manage.download)
app.command()(manage.report)
app.command()(manage.publish)
app.command()(manage.delete)
app.command()(classify.classify)
app.command()(evaluate.evaluate)
app.command()(camera.camera)
app.command()(pi.pi)
app.command("run")(unattended.run_cameras)
app.command()(events.events)
app.command()(pair.pair)


def main() -> None:
    run(app)
