"""What each command does."""

import contextlib
import dataclasses
import json
import os
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import jax
import numpy as np
import platformdirs
from tqdm import tqdm

from jaxreg.analysis.validation import cross_validate
from jaxreg.cli import demo, output
from jaxreg.model import storage
from jaxreg.model.fit import fit
from jaxreg.model.model import Model, left_out_in_words, without_data
from jaxreg.model.options import Options
from jaxreg.model.writing import replacing
from jaxreg.tables.cells import Frame, as_numbers, as_text
from jaxreg.tables.files.reading import open_table
from jaxreg.tables.files.source import Source, unnamed
from jaxreg.tables.notes import DataWarning, Note, warn


def _keep_compiled_code() -> None:
    """Whoever can write to the cache can run code, so only a private folder will do."""
    if jax.config.jax_compilation_cache_dir is not None:
        return
    with contextlib.suppress(OSError):
        folder = platformdirs.user_cache_path("jaxreg")
        folder.mkdir(0o700, parents=True, exist_ok=True)
        found = folder.stat()
        if os.name == "nt" or (found.st_uid == os.getuid() and not found.st_mode & 0o022):
            jax.config.update("jax_compilation_cache_dir", str(folder))
            jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


def _check_outputs(inputs: list[Path], outputs: list[Path | None]) -> None:
    """Before any work is done."""
    taken = list(inputs)
    for path in filter(None, outputs):
        for other in taken:
            if path.resolve() == other.resolve() or (
                path.exists() and other.exists() and path.samefile(other)
            ):
                raise ValueError(f"writing {path} would overwrite {other}; choose another name")
        taken.append(path)
        with contextlib.suppress(InterruptedError), replacing(path):
            raise InterruptedError  # it can be written, and nothing more is wanted yet


def _source(args: Namespace) -> Source:
    return Source(args.file, args.sheet, args.separator, args.decimal, args.encoding, args.header)


def _fit_with_progress(x: Any, y: Any, **options: Any) -> Model:
    with (
        tqdm(desc="Fitting", unit=" members", leave=False, disable=None) as bar,
        warnings.catch_warnings(action="ignore", category=DataWarning),  # the summary has them all
    ):

        def progress(done: int, total: int) -> None:
            bar.total = total
            bar.update(done - bar.n)

        return fit(x, y, progress=progress, **options)


def _demo(args: Namespace) -> None:
    rng = np.random.default_rng(0)
    print(
        f"MacKay's robot arm: {demo.ROWS} noisy positions of a hand, from its two joint angles.\n"
    )
    model = _fit_with_progress(*demo.robot_arm(rng, demo.ROWS))
    print(model.summary(), demo.score(model, rng), sep="\n\n")


def _read_for_fit(args: Namespace) -> tuple[Frame, Frame, dict[str, Any]]:
    """The inputs, the targets, and the options that name a column."""
    by_option = {o: getattr(args, o) for o in ("sample_weight", "y_std") if getattr(args, o)}
    with open_table(_source(args), args.target + args.inputs) as file:
        targets, extras = file.places(args.target), file.places(list(by_option.values()))
        apart = targets + extras + file.places(args.ignore)
        offered = file.places(args.inputs) or range(len(file.names))
        inputs = [place for place in offered if place not in apart]
        columns = file.whole(inputs + targets + extras, file.places(args.categorical), args.clean)
    warn(file.notes)
    used = [columns[p] for p in inputs if file.names[p] != unnamed(p) or any(as_text(columns[p]))]
    x = Frame(used, from_file=True, notes=tuple(file.notes))
    y = Frame([columns[place] for place in targets], flat=len(targets) == 1, from_file=True)
    return x, y, {o: as_numbers(columns[p]) for o, p in zip(by_option, extras, strict=True)}


def _save(model: Model, path: Path, bare: bool) -> None:
    saved = without_data(model) if bare else model
    storage.save(saved, path)
    if saved.committee.needs_data:
        warn([Note(f"{path} holds the training rows; --without-data saves a model that does not.")])
    elif model.committee.needs_data:
        warn([Note(f"{path} {left_out_in_words(model)}")])


def _fit(args: Namespace) -> None:
    if args.without_data and not args.out:
        raise ValueError("--without-data is for the saved model, so it needs --out")
    _check_outputs([args.file], [args.out, args.report])
    x, y, options = _read_for_fit(args)
    names = {field.name for field in dataclasses.fields(Options)}
    options = {name: value for name, value in vars(args).items() if name in names} | options
    model = _fit_with_progress(x, y, **options)
    if args.out:
        _save(model, args.out, args.without_data)
    print(json.dumps(output.as_json(model), indent=2) if args.json else model.summary(), flush=True)
    if args.report:
        from jaxreg import report

        with (
            tqdm(desc="Cross-validating", total=5, unit=" folds", leave=False, disable=None) as bar,
            warnings.catch_warnings(action="ignore", category=DataWarning),
        ):
            checked = cross_validate(x, y, folds=5, on_fold=bar.update, **options)
        report.write(model, checked, args.report)


def _predict(args: Namespace) -> None:
    _check_outputs([args.model, args.file], [args.out])
    if args.out.suffix.lower() not in (".csv", ".txt"):
        raise ValueError(
            f"predictions are written as CSV, so --out must end in .csv; got {args.out}"
        )
    model = storage.load(args.model)
    wanted = [column.name for column in model.schema.inputs if column.used]
    with open_table(_source(args), wanted) as file, replacing(args.out) as draft:
        notes = output.write_predictions(model, file, draft, args.level, args.clean)
    warn(file.notes + notes)


def _export(args: Namespace) -> None:
    from jaxreg import export

    _check_outputs([args.model], [args.out])
    export.write(storage.load(args.model), args.out, with_data=args.with_data)


def run(args: Namespace) -> None:
    _keep_compiled_code()
    {"demo": _demo, "fit": _fit, "predict": _predict, "export": _export}[args.command](args)
