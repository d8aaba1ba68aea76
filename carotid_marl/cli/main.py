"""The `carotid-marl` command. Each sub-command imports what it needs, so that the light ones start quickly."""

import argparse
import signal
import sys
from collections.abc import Callable
from io import TextIOWrapper
from pathlib import Path
from typing import Any

from carotid_marl import __version__
from carotid_marl.cli import commands
from carotid_marl.errors import UsageError
from carotid_marl.own_code import IMPORT_OPTION, import_own


def _numbers(form: str, separator: str, kind: type, *counts: int) -> dict[str, Any]:
    """The `add_argument` keys for a few numbers in one word."""

    def parse(text: str) -> Any:
        try:
            values = tuple(map(kind, text.split(separator)))
        except ValueError:
            values = ()
        if len(values) not in counts:
            raise argparse.ArgumentTypeError(f"expected {form}, not '{text}'")
        return values if len(values) > 1 else values[0]

    return {"type": parse, "metavar": form}


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number from 1, not '{text}'")
    return int(text)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="carotid-marl",
        description="Carotid lumen diameter and intima-media thickness from ultrasound. "
        "For research; not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(function: Callable[[argparse.Namespace], int | None]) -> Callable[..., Any]:
        subparser = subparsers.add_parser(
            function.__name__.replace("_", "-"), help=function.__doc__, description=function.__doc__
        )
        subparser.set_defaults(command=function)
        return subparser.add_argument

    def model_options(add: Callable[..., Any]) -> None:
        add("--model", type=Path, metavar="DIR", help="a model folder or checkpoint (default: the shipped model)")
        add("--import", **IMPORT_OPTION)
        add("--device", default="cpu", help="a torch device, such as cuda (default: cpu)")

    def dataset_options(add: Callable[..., Any], with_model: bool) -> None:
        add("dataset", type=Path, help="a label table, a folder of LabelMe files, or a CUBS folder")
        add(
            "--method", default="Manual-A1", help="whose tracings are the labels, in a CUBS folder (default: Manual-A1)"
        )
        if with_model:
            add(
                "--split",
                type=Path,
                metavar="CSV",
                help="a training run's split.csv: use only patients held out from it",
            )
            add("--part", choices=["test", "validation"], default="test", help="which of them (default: test)")
            model_options(add)

    add = command(commands.measure)
    add("inputs", nargs="+", type=Path, metavar="INPUT", help="scans, and folders to search")
    add("--out", type=Path, required=True, metavar="DIR", help="the results folder; a batch that was cut short goes on")
    add("--mm-per-px", **_numbers("X[,Y]", ",", float, 1, 2), help="spacing across and down, for files that carry none")
    add("--fps", type=float, help="frame rate, for files that carry no frame times")
    add("--ruler-mm", type=float, metavar="N", help="read the screen's ruler, whose neighbouring ticks are N mm apart")
    add("--override-spacing", action="store_true", help="use the given spacing even where a file has its own")
    add("--override-fps", action="store_true", help="use the given frame rate even where a file has its own")
    add(
        "--protocol",
        choices=["mannheim", "ase", "clearest"],
        default="mannheim",
        help="10 mm that end 5 mm before the bulb (default), 10 mm that end at it, or the clearest wall",
    )
    add("--columns", **_numbers("X0:X1", ":", int, 2), help="the stretch to measure")
    add("--roi", **_numbers("X,Y,W,H", ",", int, 4), help="where to look for the artery")
    add("--pressure", **_numbers("SYS/DIA", "/", float, 2), help="blood pressure in mmHg, for stiffness")
    add("--table", type=Path, metavar="CSV", help="each file's subject, visit, side, spacing and so on")
    add(
        "--reference", type=Path, metavar="CSV", help="CIMT by age and sex, for percentiles (default: Diaz et al. 2018)"
    )
    add("--loop", action="store_true", help="the numbered pictures in a folder are the frames of one loop")
    add("--overwrite", action="store_true", help="replace earlier results; review edits are kept")
    add("--ray-address", metavar="ADDRESS", help="spread the batch over this Ray cluster")
    model_options(add)

    add = command(commands.demo)
    add("--out", type=Path, default=Path("demo"), metavar="DIR", help="(default: demo)")

    add = command(commands.rectify)
    add("folder", type=Path, metavar="DIR")
    add(
        "--method",
        choices=["default", "paper"],
        default="default",
        help="paper gives the least sure frames the mean of the rest",
    )
    add("--alpha", type=float, help="the share of frames that the paper's method replaces (default: 0.4)")

    add = command(commands.review)
    add("folder", type=Path, metavar="DIR")
    add("--port", type=int, default=0, help="(default: any free one)")
    add("--reader", metavar="NAME", help="who is reading, kept with each edit (default: your login name)")
    add(
        "--blind",
        nargs="?",
        const="",
        metavar="READING",
        help="a separate reading without names, values or others' edits (default name: the reader's)",
    )
    add("--export", action="store_true", help="only write the reviewed walls as training labels")
    add("--no-browser", action="store_true", help="only print the address")
    add("--model", type=Path, metavar="DIR", help="where the model that made the results is now")
    add("--import", **IMPORT_OPTION)

    add = command(commands.repeatability)
    add("folder", type=Path, metavar="DIR")
    add("other", type=Path, nargs="?", metavar="OTHER", help="a second results folder of the same scans")

    add = command(commands.figure)
    add("folder", type=Path, metavar="DIR")
    add("scan", type=Path, metavar="SCAN", help="as summary.csv names it")
    add("--out", type=Path, required=True, metavar="FILE", help="a .png, .tiff, .pdf or .svg file")

    add = command(commands.drop)
    add("folder", type=Path, metavar="DIR")
    add("scans", nargs="*", type=Path, metavar="SCAN", help="scans or folders, as summary.csv names them")
    add("--missing", action="store_true", help="every scan whose file is gone")

    add = command(commands.evaluate)
    dataset_options(add, with_model=True)
    add("--out", type=Path, metavar="DIR", help="(default: a folder under evaluation/, named after the data and model)")

    add = command(commands.calibrate)
    dataset_options(add, with_model=True)
    add("--out", type=Path, required=True, metavar="DIR", help="the new model folder")

    dataset_options(command(commands.check_data), with_model=False)

    add = command(commands.simulate)
    add("--out", type=Path, required=True, metavar="DIR")
    add("--count", type=_count, default=20, help="scans (default: 20)")
    add("--frames", type=_count, default=1, help="frames in each; more than 1 makes pulsing loops")
    add("--seed", type=int, default=0)
    add("--settings", type=Path, metavar="YAML", help="the simulator's ranges (default: those used in training)")

    add = command(commands.export)
    add("checkpoint", type=Path)
    add("--out", type=Path, required=True, metavar="DIR")
    add("--best", action="store_true", help="the best model up to that checkpoint, by validation error")

    add = command(commands.configs)
    add("--out", type=Path, required=True, metavar="DIR")

    add = command(commands.train_locator)
    add("--out", type=Path, required=True, metavar="FILE", help="copy it into a model folder as locator.safetensors")
    add("--updates", type=_count, default=8000)
    add("--device", default="cpu", help="a torch device, such as cuda (default: cpu)")
    add("--workers", type=_count, default=0, help="processes that simulate (default: none but the one that trains)")
    add("--seed", type=int, default=0)
    return parser


def main(argv: list[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    if argv is None:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # File names need not fit the terminal's encoding.
    resumable = "; finished results are kept, and the same command goes on from there" * (
        arguments.command is commands.measure
    )
    try:
        for module in getattr(arguments, "imports", ()):
            import_own(module)
        return arguments.command(arguments) or 0
    except UsageError as error:
        message, status = str(error), 2
    except OSError as error:
        message, status = f"{error.strerror or error}{f': {error.filename}' if error.filename else ''}{resumable}", 1
    except KeyboardInterrupt:
        message, status = f"interrupted{resumable}", 130
    print(f"carotid-marl: {message}", file=sys.stderr)
    return status
