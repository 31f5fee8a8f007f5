"""One HTML file, with its pictures inside it and no script."""

import base64
import functools
import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from html import escape
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from jaxreg.analysis.validation import CrossValidation
from jaxreg.model.model import Model
from jaxreg.model.writing import PathLike, replacing
from jaxreg.report import plots
from jaxreg.tables.notes import printable

_MOST_TARGETS, _SLICES = 6, 3
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif }
body { max-width: 72em; margin: 2em auto; padding: 0 1em; color: #222 }
h1, td, li { overflow-wrap: anywhere } p, li { max-width: 50em }
th { text-align: left; padding-right: 2em; vertical-align: top; white-space: nowrap }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(20em, 1fr)); gap: 1em }
figure { margin: 0 } img { width: 100% } figcaption { font-size: 0.85em; color: #555 }
"""
_METHODS = """
The model ({members}) was fitted to {rows:,} rows with jaxreg, by the {method} method.
 Each member's weight decay{noise} chosen by maximizing the Bayesian evidence [1], with a
Gauss-Newton approximation to the posterior [2].{committee}{limits}
Errors were measured by {folds}-fold
cross-validation; {ran} folds ran, and scored {scored:,} rows. In each, the whole fit, with its
imputation and any screening for outliers, was repeated without the rows that were scored.
"""
_KERNELS = """ The kernel members are Gaussian processes with sums of Matérn kernels, tuned by the
same evidence. Their share beside the networks was fitted to held-out predictions."""
_REFERENCES = (
    "D. J. C. MacKay (1992). A practical Bayesian framework for backpropagation networks. "
    "Neural Computation 4(3), 448–472.",
    "F. D. Foresee and M. T. Hagan (1997). Gauss-Newton approximation to Bayesian learning. "
    "Proceedings of the International Conference on Neural Networks, 1930–1935.",
)


def _tag(name: str, text: Any) -> str:
    return f"<{name}>{escape(printable(text))}</{name}>"


def _table(lines: Iterable[tuple[str, str]]) -> str:
    rows = (f"<tr>{_tag('th', label)}{_tag('td', value)}</tr>" for label, value in lines)
    return f"<table>{''.join(rows)}</table>"


def _figure(caption: str, draw: Callable[[Any], Any]) -> str:
    figure, picture = Figure((4.4, 3.4), layout="constrained"), io.BytesIO()
    draw(figure.subplots())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(picture, format="png", dpi=150)
    source = "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
    image = f'<img src="{source}" alt="{escape(caption)}">'
    return f"<figure>{image}{_tag('figcaption', caption)}</figure>"


def _scores(model: Model, checked: CrossValidation) -> Iterator[tuple[str, str]]:
    yield (
        "Rows scored",
        f"{len(checked.measured):,}, in {checked.folds_run} of {checked.folds} folds",
    )
    if model.schema.classes:
        yield "Log loss", f"{checked.error[0]:.4g}"
        yield "Accuracy", f"{checked.accuracy:.1%}"
    else:
        for name, error, covered in zip(
            model.schema.targets, checked.error, checked.coverage(), strict=True
        ):
            yield "RMSE", f"{error:.4g}, and 95% intervals held {covered:.1%} of rows ({name})"


def _target_figures(model: Model, checked: CrossValidation, target: int) -> Iterator[str]:
    drawn: dict[str, Any] = {"Calibration, on held-out rows.": plots.plot_calibration}
    if not model.schema.classes:
        drawn = {
            "Held-out predictions.": plots.plot_predicted,
            "Held-out errors.": plots.plot_residuals,
            **drawn,
        }
    for caption, plot in drawn.items():
        yield _figure(caption, functools.partial(plot, checked, target=target))
    band = "" if model.schema.classes else " The band holds 95% of new measurements."
    for index in np.argsort(-model.relevance, kind="stable")[:_SLICES].tolist():
        if model.schema.inputs[index].used:
            caption = f"Along one input, with the others at typical values.{band}"
            yield _figure(caption, functools.partial(plots.plot_slice, model, index, target=target))


def _methods(model: Model, checked: CrossValidation) -> str:
    committee = ""
    if model.expected_error is not None:
        committee = " Their predictions were averaged with weights from the evidence"
        calibrated = ", and calibrated on rows that each member had left out."
        committee += "." if model.noise_was_given else calibrated
    if model.committee.needs_data:
        committee += _KERNELS
    text = _METHODS.format(
        limits=f" {model.target_limits}." if model.target_limits else "",
        members=model.makeup,
        method=model.method,
        rows=model.rows,
        noise=" was" if model.schema.classes or model.noise_was_given else " and noise level were",
        committee=committee + " The measurements' error bars were given." * model.noise_was_given,
        folds=checked.folds,
        ran=f"{checked.folds_run} of the" if checked.folds_run < checked.folds else "all the",
        scored=len(checked.measured),
    )
    return (
        _tag("p", " ".join(text.split()))
        + f"<ol>{''.join(_tag('li', r) for r in _REFERENCES)}</ol>"
    )


def write(model: Model, checked: CrossValidation, path: PathLike) -> None:
    """The model's summary and plots, with the errors that `jaxreg.cross_validate` measured."""
    title = f"A model of {', '.join(model.schema.targets)}"
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"{_tag('title', title)}<style>{_STYLE}</style>{_tag('h1', title)}",
        _table(model.facts()),
        f"<ul>{''.join(_tag('li', note) for note in model.notes)}</ul>",
        _tag("h2", "Cross-validated error"),
        _table(_scores(model, checked)),
    ]
    for target, name in enumerate(model.schema.targets[:_MOST_TARGETS]):
        parts += [
            _tag("h2", name),
            '<div class="plots">',
            *_target_figures(model, checked, target),
            "</div>",
        ]
    parts += [
        '<h2>The fit</h2><div class="plots">',
        _figure("How much each input matters.", functools.partial(plots.plot_relevance, model)),
        _figure(
            "The member with the largest share, in standardized units.",
            functools.partial(plots.plot_evidence, model),
        ),
        f"</div><h2>Methods</h2>{_methods(model, checked)}</html>",
    ]
    with replacing(path) as draft:
        draft.write_text("\n".join(parts), "utf-8")
