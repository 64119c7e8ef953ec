"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from swarmlens.api.limits import INFERENCE_ADDRESS

SearchId = Annotated[str, typer.Argument(metavar="ID", help="A search, as `swarmlens list` shows.")]
_DATA = (
    "Class folders, train/val/test above them, a CSV, VOC, YOLO or COCO, or an archive of these."
)
Data = Annotated[Path, typer.Argument(metavar="DATA", help=_DATA)]
Datasets = Annotated[list[Path] | None, typer.Argument(metavar="DATA...", help=_DATA)]
InRole = Annotated[
    list[Path] | None, typer.Option(metavar="DATA", help="A dataset for this part alone.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="OLD=NEW", help="Rename a label. With no NEW, leave it out."),
]
SearchServer = Annotated[
    str | None,
    typer.Option(metavar="HOST:PORT", help="A search server to use instead of a home's."),
]
HomeFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR", help="Where searches are kept. Default: SWARMLENS_HOME, or your data folder."
    ),
]
InferenceServer = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        help=f"The inference server, or replicas with commas. Default: {INFERENCE_ADDRESS}.",
    ),
]
ConnectionFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="From `swarmlens pair`, for a server with keys.")
]
KeysFolder = Annotated[
    Path | None,
    typer.Option(
        metavar="DIR",
        help="The certificate and tokens. Default, beyond loopback: keys/ in your home.",
    ),
]
Insecure = Annotated[
    bool, typer.Option("--insecure", help="Listen beyond loopback without TLS or tokens.")
]
ModelName = Annotated[
    str, typer.Option(metavar="NAME", help="The model to use, if the server has several.")
]
Cropped = Annotated[
    bool, typer.Option("--cropped", help="The images are cut to the face or region already.")
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
OutFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Where to write the model. Default: ID.onnx.")
]
ReportFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        help="The report, as .html, .json, .csv, .tex, .pdf, .svg or .zip. Default: ID.html.",
    ),
]
FaceDetectorFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE",
        envvar="SWARMLENS_FACE_DETECTOR",
        help="A copy of YuNet, for the server that this starts to use instead of fetching it.",
    ),
]
SOURCES = "A webcam's number, picamera, an RTSP or HTTP URL, a video, or a folder of images."
Rate = Annotated[
    float | None,
    typer.Option(
        "--fps",
        metavar="N",
        help="The most frames a second from a camera. Makes a folder a recording at this rate.",
    ),
]
FrameLimit = Annotated[int | None, typer.Option(metavar="N", min=1, help="Stop after N frames.")]
WithPreview = Annotated[
    bool, typer.Option("--preview", help="Show the picture on a local web page.")
]
PreviewPort = Annotated[
    int, typer.Option(metavar="PORT", min=0, max=65535, help="The page's port.")
]
SaveFolder = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Add the frames to this dataset, as one group.")
]
SaveLabel = Annotated[str | None, typer.Option(metavar="L", help="The label of the saved frames.")]
