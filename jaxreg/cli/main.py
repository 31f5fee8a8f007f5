"""The command line's arguments, and how a mistake is shown. JAX is loaded only after parsing."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NoReturn

from jaxreg.tables.notes import printable


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"jaxreg: {printable(message)} (see {self.prog} --help)\n")


def _sizes(text: str) -> tuple[int, ...]:
    try:
        return () if text == "0" else tuple(map(int, text.split(",")))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected sizes such as 16,16; got {text!r}") from None


def _end(text: str) -> float | None:
    try:
        return None if text.lower() == "none" else float(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a number or none; got {text!r}") from None


def _add_file(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, help="a CSV, TSV, Excel, Parquet or MATLAB table")
    group = parser.add_argument_group("reading the file")
    group.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a row names the columns; without one they are 1, 2, 3 and so on",
    )
    group.add_argument(
        "--no-clean",
        dest="clean",
        action="store_false",
        help="keep all that can be used: totals, IDs, outliers and codes such as -999",
    )
    group.add_argument("--sheet", help="the workbook's sheet")
    group.add_argument("--separator", help="the character between cells, or 'tab'")
    group.add_argument("--decimal", choices=(".", ","), metavar="MARK", help="'.' or ','")
    group.add_argument(
        "--encoding", default="utf-8-sig", help="such as cp1252 or utf-16 (default: UTF-8)"
    )


def _add_fit(fit: argparse.ArgumentParser) -> None:
    _add_file(fit)
    columns: Any = {"action": "extend", "nargs": "+", "metavar": "COLUMN", "default": []}
    fit.add_argument("--target", required=True, help="what to predict", **columns)
    fit.add_argument("--inputs", help="default: all the other columns", **columns)
    fit.add_argument("--ignore", help="columns to leave out", **columns)
    fit.add_argument("--categorical", help="columns whose numbers are labels", **columns)
    fit.add_argument("--sample-weight", metavar="COLUMN", help="how many times each row counts")
    fit.add_argument("--y-std", metavar="COLUMN", help="each row's known error bar")
    fit.add_argument("--out", type=Path, metavar="MODEL", help="save the model")
    fit.add_argument(
        "--without-data",
        action="store_true",
        help="save it without the members that hold training rows",
    )
    fit.add_argument(
        "--report", type=Path, metavar="FILE.html", help="cross-validate, and write a page"
    )
    fit.add_argument("--json", action="store_true", help="print the summary as JSON")
    group = fit.add_argument_group("the model (none of these is needed)")
    group.add_argument("--seed", type=int, default=0)
    group.add_argument(
        "--hidden", type=_sizes, help="layer sizes, such as 16,16; 0 is a linear model"
    )
    group.add_argument("--members", type=int, help="networks in the committee")
    group.add_argument("--activation", help="tanh, gelu, relu and others")
    group.add_argument(
        "--prior", default="auto", choices=("auto", "single", "layer", "ard", "laplace")
    )
    group.add_argument(
        "--likelihood", choices=("gaussian", "student", "bernoulli", "categorical", "ordered")
    )
    group.add_argument(
        "--bounds",
        nargs=2,
        type=_end,
        metavar=("LOW", "HIGH"),
        help="the target's limits; none is an open end",
    )
    group.add_argument(
        "--method", default="auto", choices=("auto", "exact", "minibatch", "trainbr")
    )
    group.add_argument("--max-steps", type=int)
    group.add_argument("--dtype", choices=("float32", "float64"))


def make_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="jaxreg", description="Neural networks that regularize themselves, with error bars."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("demo", help="fit MacKay's robot arm, and compare with the truth")
    _add_fit(commands.add_parser("fit", help="fit a model to a table"))
    predict = commands.add_parser("predict", help="add predictions and error bars to a table")
    predict.add_argument("model", type=Path)
    _add_file(predict)
    predict.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    predict.add_argument(
        "--level", type=float, default=0.95, help="of the interval (default: 0.95)"
    )
    export = commands.add_parser("export", help="write a model for Excel, MATLAB, C or ONNX")
    export.add_argument("model", type=Path)
    export.add_argument("--out", type=Path, required=True, metavar="FILE.{xlsx,m,c,onnx}")
    export.add_argument(
        "--with-data", action="store_true", help="include any members that hold the training rows"
    )
    return parser


def tell(message: Any, *details: Any) -> None:
    print(f"jaxreg: {printable(message)}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    args = make_parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = tell  # type: ignore[assignment]
            from jaxreg.cli import commands

            commands.run(args)
    except KeyboardInterrupt:
        tell("interrupted")
        return 130
    except OSError as error:
        tell(f"{error.filename}: {error.strerror}" if error.filename else error)
        return 1
    except (ValueError, MemoryError) as error:
        tell(str(error) or "out of memory")
        return 1
    return 0
