"""Writes `N-NAME.jaxreg` and `N.json` beside itself, with the jaxreg of format N.

Run it once for each format. Format 1's files are from commit 45bf79c.
"""

import json
import warnings
from pathlib import Path
from unittest import mock

import numpy as np

import jaxreg
from jaxreg.committee import defaults
from jaxreg.model.storage import FORMAT_VERSION

HERE, RNG = Path(__file__).parent, np.random.default_rng(0)
X = {
    "a": np.append(RNG.normal(size=29), 25),
    "kind": np.resize(["p", "q", "", "r", "q"], 30),
    "gappy": np.where(np.arange(30) % 7, RNG.uniform(size=30), np.nan),
    "tag": [f"T{row}" for row in range(30)],
}
Y = np.sin(X["a"]) + (X["kind"] == "q") + RNG.normal(0, 0.1, 30)
TWO = {"u": Y, "v": np.where(np.arange(30) % 5, 100 * X["a"] + RNG.normal(0, 9, 30), np.nan)}
NEW = {
    "a": [0.3, -1.0, 60.0, None, 0.5, 1.0],
    "kind": ["p", "q", "r", "q", "", "unseen"],
    "gappy": [0.5, None, 0.1, 0.9, 0.2, 0.3],
}
FITS = {
    "default": (Y, {}),
    "two-classes": (Y > 0.5, {"members": 3}),
    "classes": (np.array(list("xyz"))[np.digitize(Y, [0, 1])], {"members": 3}),
    "targets": (TWO, {"members": 3}),
    "error-bars": (Y, {"hidden": 2, "members": 2, "y_std": 0.1, "sample_weight": 1 + (Y > 1)}),
    "trainbr": ((Y > 0.5)[:, None], {"method": "trainbr", "hidden": 2}),
    "kernel": (Y, {"hidden": 9, "members": 1, "likelihood": "student"}),
    "weight-space": (Y, {"hidden": ()}),
    "minibatch": (Y, {"hidden": 3, "members": 2, "method": "minibatch"}),
    "limits": (np.round(np.exp(2 * Y)), {"members": 3}),
    "grades": (np.digitize(Y, [0, 1]), {"members": 3, "likelihood": "ordered"}),
    "large": (Y, {}),
}
# Limits by which this small table gets the projections and local kernels of a large one.
PATCHES = {
    "large": {"MOST_INPUTS": 2, "COMPONENTS": 1, "PROJECTIONS": 3, "MOST_WHOLE_KERNEL_ROWS": 9}
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    index = HERE / f"{FORMAT_VERSION}.json"
    expected = json.loads(index.read_text()) if index.exists() else {}
    for name, (y, options) in FITS.items():
        if name not in expected:
            with mock.patch.dict(vars(defaults), PATCHES.get(name, {})):
                model = jaxreg.fit(X, y, **options)
            jaxreg.save(model, HERE / f"{FORMAT_VERSION}-{name}.jaxreg")
            found = jaxreg.predict(model, NEW)
            figures = ("mean", "std", "extrapolated", "imputed")
            expected[name] = {"x": NEW, "summary": model.summary()}
            expected[name] |= {figure: getattr(found, figure).tolist() for figure in figures}
    index.write_text(json.dumps(expected) + "\n")
