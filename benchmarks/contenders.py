"""The ladder beside one fixed network and beside other methods, on validation data alone."""

import argparse
import tempfile
from pathlib import Path

from harness import real_data, swarmlens
from swarmlens.launch import ServerProcess

CASES = ("digits", "cracks", "cifar10")
CONTENDERS = {
    "ladder": ("--method=ladder",),
    # The ladder's start, sized for the whole budget, with the changes that suit most photos.
    "fixed": ("--trials=1", "--set=mirror=1", "--set=recolour=1"),
    "pso": ("--method=pso",),
    "tpe": ("--method=tpe",),
    "bayes": ("--method=bayes",),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), metavar=" ".join(CASES))
    parser.add_argument("--contenders", nargs="+", default=list(CONTENDERS), choices=CONTENDERS)
    parser.add_argument("--time", default="45s")
    parser.add_argument("--seed", type=int, required=True)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as home, ServerProcess("search", "--home", home) as server:
        for case in arguments.cases:
            common = (real_data(case), "--server", server.address)
            common += ("--seed", arguments.seed, "--out", Path(home, "model.onnx"))
            for name in arguments.contenders:
                command = ("search", *common, *CONTENDERS[name])
                swarmlens(*command, "--estimate")  # decodes the images, outside the budget
                search = swarmlens(*command, "--time", arguments.time)
                print(
                    f"{case}, {name}: validation {search['validation_accuracy']:.2%}, "
                    f"{search['trials']} trials in {search['seconds']:.0f} s; "
                    f"{search['best']['description']}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
