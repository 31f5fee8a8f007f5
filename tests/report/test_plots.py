import jax
import numpy as np
from matplotlib import pyplot
from matplotlib.figure import Figure

import jaxreg
from jaxreg import report
from jaxreg.training.diagnostics import LearningCurve

X = np.random.default_rng(0).normal(size=(60, 2))
Y = 2 * X[:, 0] + X[:, 1] + 0.1 * np.random.default_rng(1).normal(size=60)


def test_a_slice_is_the_prediction_with_the_others_at_their_median():
    model = jaxreg.fit(X, Y, hidden=())
    x, y = report.plot_slice(model, "x0", Figure().subplots()).lines[0].get_data()
    np.testing.assert_allclose(
        y, jaxreg.predict(model, np.column_stack([x, 0 * x + np.median(X[:, 1])])).mean
    )
    bars = report.plot_relevance(model, Figure().subplots()).patches
    np.testing.assert_allclose([bar.get_width() for bar in bars], np.sort(model.relevance))


def test_a_right_model_is_calibrated():
    stated, observed = (
        report.plot_calibration(jaxreg.cross_validate(X, Y, hidden=()), Figure().subplots())
        .lines[0]
        .get_data()
    )
    np.testing.assert_allclose(observed, stated, atol=0.15)


def test_the_diagnostics_draw_their_own_numbers():
    flow = jaxreg.gradient_flow(jaxreg.init_mlp(jax.random.key(0), (2, 4, 1)), X)
    pyplot.figure()  # whose axes are the default
    np.testing.assert_array_equal(
        report.plot_gradient_flow(flow).lines[1].get_ydata(), flow.gradients
    )
    curve = LearningCurve(*np.arange(1, 7).reshape(3, 2))
    assert report.plot_learning_curve(curve, Figure().subplots()).lines[1].get_ydata().tolist() == [
        5,
        6,
    ]
