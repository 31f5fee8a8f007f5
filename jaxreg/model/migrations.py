"""From each saved format's document to the next one's. They use no class of the library."""

from collections.abc import Callable
from typing import Any

import numpy as np

Document = dict[str, Any]

_METHODS = {
    "KroneckerCovariance": "minibatch",
    "KernelCovariance": "kernel",
    "WeightCovariance": "weight-space",
}


def _unwrapped(value: Any) -> Any:
    """Format 1 wraps each record and sequence in a dict, under the name of its class."""
    if not isinstance(value, dict):
        return value
    ((name, content),) = value.items()
    if isinstance(content, list):
        return list(map(_unwrapped, content))
    return {"class": name} | {field: _unwrapped(part) for field, part in content.items()}


def _tagged(tag: str, old: Document, *same: str, **others: Any) -> Document:
    return {"tag": tag} | {name: old[name] for name in same} | others


def _transforms(features: Document) -> list[Document]:
    base = _tagged("standardized", features, "mean", "scale", "fences", softness=0.25)
    ranks = _tagged("ranks", features, "centres", "widths", "bulk", "tail", "offset", base=base)
    steps = features["steps"]
    renamed = {"sources": steps["source"], "centres": steps["centre"], "widths": steps["width"]}
    return [base, ranks, _tagged("thresholds", steps, "offset", base=base, **renamed)]


def _covariance(old: Document | None) -> Document | None:
    if old is None:
        return None
    if old["class"] == "KroneckerCovariance":
        blocks = [_tagged("kronecker block", b, "left", "right", "values") for b in old["blocks"]]
        return {"tag": "kronecker covariance", "blocks": blocks}
    if old["class"] == "WeightCovariance":
        return _tagged("weight-space covariance", old, "root")
    rows = _tagged("seeded rows", old["rows"], "seeds", inputs=old["rows"]["x"])
    by_input = bool(old["by_input"][0])
    return _tagged("kernel covariance", old, "root", "prior_variance", rows=rows, by_input=by_input)


def _posterior(old: Document) -> Document:
    layers = [
        {"tag": "layer", "weights": x["w"], "biases": x["b"]} for x in old["params"]["layers"]
    ]
    noise = old["noise"]
    return _tagged(
        "posterior",
        old,
        *("prior_precision", "noise_precision", "effective_parameters", "status", "steps"),
        *("log_likelihood", "log_prior", "log_evidence"),
        params=_tagged("mlp", old["params"], "activation", layers=layers),
        history=_tagged("history", old["history"], "log_evidence", "effective_parameters"),
        covariance=_covariance(old["covariance"]),
        noise=_tagged("class noise", noise, "likelihood")
        if noise["class"] == "Noise"
        else _tagged("additive noise", noise, "likelihood", "tail", "log_height"),
    )


def _members(old: list[Document], transforms: list[Document]) -> list[Document]:
    """A member that kept its covariance stood for all those of its view, activation and shape."""

    def family(member: Document) -> Any:
        net = member["posterior"]["params"]
        return member["reads"], net["activation"], [layer["w"].shape for layer in net["layers"]]

    totals = [
        sum(other["share"] for other in old if family(other) == family(member))
        * (member["posterior"]["covariance"] is not None)
        for member in old
    ]
    return [
        _tagged(
            "member",
            member,
            "share",
            kind="network" if len(member["posterior"]["params"]["layers"]) > 1 else "linear",
            transform=transforms[member["reads"][0] // len(transforms[0]["mean"])],
            posterior=_posterior(member["posterior"]),
            variance_share=total / sum(totals),
        )
        for member, total in zip(old, totals, strict=True)
    ]


def _error_bars(old: list[Document]) -> Document:
    levels = max(len(bars["by_level"]) for bars in old)

    def stacked(name: str, padding: float | None = None) -> np.ndarray:
        parts = [bars[name] for bars in old]
        if padding is not None:  # an output that was not calibrated has no levels
            parts = [part if len(part) else np.full(levels, padding) for part in parts]
        return np.stack(parts, -1)

    return {
        "tag": "error bars",
        "dof": stacked("dof"),
        "within_factor": stacked("doubt"),
        "between_factor": stacked("dissent"),
        "log_noise": stacked("log_noise"),
        "log_noise_range": np.outer([-np.inf, np.inf], np.ones(len(old))),
        "feature_limit": 2.5,
        "by_feature": stacked("by_input"),
        "by_level": stacked("by_level", 0.0),
        "centres": stacked("centres", 0.0),
        "widths": stacked("widths", 1.0),
        "least_variance": np.full(len(old), 1e-30),
    }


def _committee(model: Document) -> Document:
    transforms, members = _transforms(model["features"]), model["committee"]["members"]
    if model["schema"]["classes"]:
        target = {"tag": "classes", "logit_factor": model["sharpness"]}
    else:
        target = {"tag": "real", "mean": model["target_mean"], "scale": model["target_scale"]}
        target |= {"error_bars": _error_bars(model["error_bars"]), "noise_features": transforms[1]}
        target["shape"] = None
    shares = np.array([member["share"] for member in members])
    posteriors = [member["posterior"] for member in members]
    noise = np.exp(-shares @ np.log([p["noise_precision"].ravel() for p in posteriors]))
    leverage = shares @ [p["effective_parameters"] for p in posteriors] / len(noise) / model["rows"]
    kept = {p["covariance"]["class"] for p in posteriors if p["covariance"]}
    return {
        "tag": "committee",
        "members": _members(members, transforms),
        "target": target,
        "typical_variance": noise * leverage,
        "method": next(method for kind, method in _METHODS.items() if kind in kept),
    }


def _from_1_to_2(document: Document) -> Document:
    model = _unwrapped(document)
    schema, limits, place = model["schema"], [], 0
    for column in schema["inputs"]:
        number = column["used"] and not column["categories"]
        limits.append(model["features"]["limits"][:, place] if number else np.zeros(2))
        place += len(column["fill"])
    columns = [
        _tagged("column", column, "name", "fill", "categories", "gaps", "used")
        for column in schema["inputs"]
    ]
    return _tagged(
        "model",
        model,
        *("log_evidence", "rows", "outliers", "converged", "notes"),
        table=_tagged(
            "table", schema, "named", "targets", "flat", "likelihood", "classes", inputs=columns
        ),
        limits=np.column_stack(limits),
        committee=_committee(model),
        rms_slopes=model["slopes"],
        gaps_to_learn_from=20,
        noise_std=model["noise"],
        noise_was_given=any(bars["dof"] >= 1e6 for bars in model["error_bars"]),
        expected_error=model["errors"],
        without_data=None,
    )


MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_1_to_2}  # by the older version
