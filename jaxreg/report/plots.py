"""Each function draws on `ax`, or on pyplot's current axes, and returns them."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from jaxreg.analysis.slices import along
from jaxreg.analysis.validation import CrossValidation
from jaxreg.model.model import Model
from jaxreg.tables.notes import printable
from jaxreg.training.diagnostics import LearningCurve
from jaxreg.training.flow import GradientFlow

_MOST_BARS = 15
_GUIDE: dict[str, Any] = {"color": "0.5", "linewidth": 1, "zorder": 1}
_DOTS: dict[str, Any] = {"s": 10, "alpha": 0.5, "linewidths": 0}


def _label(text: Any, width: int = 44) -> str:
    """A dollar sign would otherwise start mathematics."""
    return textwrap.fill(printable(text), width, max_lines=2, placeholder="…").replace("$", r"\$")


def _axes(ax: Axes | None, x: str, y: str) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.set(xlabel=_label(x), ylabel=_label(y))
    return ax


def _pairs(checked: CrossValidation, target: int) -> tuple[np.ndarray, np.ndarray]:
    if checked.quantile is None:
        raise ValueError("this plot is for regression; a classifier has plot_calibration")
    return checked.measured[:, target], checked.predicted[:, target]


def plot_predicted(checked: CrossValidation, ax: Axes | None = None, *, target: int = 0) -> Axes:
    """Predicted against measured, on held-out rows."""
    measured, predicted = _pairs(checked, target)
    ax = _axes(ax, "measured", "predicted")
    ax.scatter(measured, predicted, **_DOTS)
    ax.axline((predicted[0], predicted[0]), slope=1, **_GUIDE)
    return ax


def plot_residuals(checked: CrossValidation, ax: Axes | None = None, *, target: int = 0) -> Axes:
    """Held-out errors against the prediction."""
    measured, predicted = _pairs(checked, target)
    ax = _axes(ax, "predicted", "measured − predicted")
    ax.scatter(predicted, measured - predicted, **_DOTS)
    ax.axhline(0, **_GUIDE)
    return ax


def plot_calibration(checked: CrossValidation, ax: Axes | None = None, *, target: int = 0) -> Axes:
    """How often intervals held the measurement, or how often a class of given probability came."""
    if checked.quantile is None:
        ax = _axes(ax, "stated probability", "observed frequency")
        stated, observed = checked.reliability()
    else:
        ax, stated = _axes(ax, "interval's level", "measurements inside it"), np.linspace(0, 1, 21)
        observed = np.array([checked.coverage(level)[target] for level in stated])
    ax.plot(stated, observed, marker=".")
    ax.plot([0, 1], [0, 1], **_GUIDE)
    return ax


def plot_slice(model: Model, column: str | int, ax: Axes | None = None, *, target: int = 0) -> Axes:
    """The prediction and its 95% band along one input, with the others at their median or mode."""
    varied, values, found = along(model, column)
    ax = _axes(
        ax, varied.name, "probability" if model.schema.classes else model.schema.targets[target]
    )
    x: Any = np.arange(len(values)) if varied.categories else values
    style: Any = {"marker": "o", "linestyle": ""} if varied.categories else {}
    if varied.categories:
        ax.set_xticks(x, [_label(value, 12) for value in values], rotation=90 * (len(x) > 5))
    if model.schema.classes:
        lines = ax.plot(x, found.probabilities, **style)
        ax.legend(lines[:10], [_label(label, 20) for label in model.schema.classes[:10]])
        return ax
    mean, low, high = (v.reshape(len(x), -1)[:, target] for v in (found.mean, *found.interval()))
    ax.plot(x, mean, **style)
    (ax.vlines if varied.categories else ax.fill_between)(x, low, high, alpha=0.25)
    return ax


def plot_relevance(model: Model, ax: Axes | None = None) -> Axes:
    """The most relevant inputs."""
    order = np.argsort(-model.relevance, kind="stable")[:_MOST_BARS][::-1]
    ax = _axes(ax, "relevance (standardized slope)", "")
    ax.barh(range(len(order)), model.relevance[order])
    ax.set_yticks(range(len(order)), [_label(model.inputs[i], 26) for i in order], fontsize="small")
    return ax


def plot_evidence(fitted: Any, ax: Axes | None = None) -> Axes:
    """Log evidence and effective parameters by step, of a posterior or a model's main member."""
    if isinstance(fitted, Model):
        fitted = max(fitted.committee.members, key=lambda member: member.share).posterior
    ax = _axes(ax, "step", "log evidence")
    twin: Any = ax.twinx()
    for axes, values, color in zip(
        (ax, twin), map(np.asarray, fitted.history), ("C0", "C1"), strict=True
    ):
        steps = np.flatnonzero(np.isfinite(values))
        axes.plot(steps, values[steps], color=color, marker=".")
        axes.yaxis.label.set_color(color)
    twin.set_ylabel("effective parameters")
    return ax


def plot_learning_curve(curve: LearningCurve, ax: Axes | None = None) -> Axes:
    ax = _axes(ax, "training rows", "error")
    ax.semilogx(curve.rows, curve.train_error, marker="o", label="training")
    ax.semilogx(curve.rows, curve.dev_error, marker="o", label="dev")
    ax.legend()
    return ax


def plot_gradient_flow(flow: GradientFlow, ax: Axes | None = None) -> Axes:
    ax = _axes(ax, "layer", "root-mean-square size")
    ax.semilogy(np.asarray(flow.activations), label="activations")
    ax.semilogy(np.asarray(flow.gradients), label="gradients")
    ax.legend(title=flow.verdict)
    return ax
