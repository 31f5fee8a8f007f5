"""Every constant of the committee."""

import numpy as np

from jaxreg.committee.given import Recipe

TARGETS = ("classes", "real")

NETWORKS = (
    Recipe("network", "ranks", "gelu", 10.0, 4, prior="ard"),
    Recipe("network", "thresholds", "tanh", 10.0, 4, prior="ard"),
    Recipe("network", "standardized", "gelu", 100.0, 10, prior="ard"),
    Recipe("network", "standardized", "gelu", 3.0, 4, prior="ard"),
    Recipe("network", "thresholds", "tanh", 30.0, 10, prior="ard"),
    Recipe("network", "ranks", "gelu", 1.0, 4, prior="ard"),
    Recipe("network", "standardized", "gelu", 10.0, 4, prior="ard"),
    Recipe("network", "thresholds", "tanh", 1.0, 4, prior="ard"),
)
LINEAR = (Recipe("linear", "standardized", warmup=4), Recipe("linear", "ranks", warmup=4))
EACH_FOLD = ((NETWORKS, 2), (LINEAR, 1))
SINGLE = Recipe("network", "standardized", "tanh", 10.0, 4)
CLASSIC = SINGLE._replace(hidden=(10,), prior="single")
CLASSIC_STEPS = 1000
SMOOTH = Recipe("network", "standardized", "gelu", 30.0, 6, (20,), "ard")
FAINT_NOISE = 0.06
SHARP_SHARE = 0.25
SHARP_STEPS = 60
WIDTH, TALL_WIDTH, TALL_ROWS, TALL_INPUTS = 16, 24, 3000, 32
FOLDS_BY_COST = ((5e8, 8), (1e10, 4), (np.inf, 2))
MEMBERS_A_FOLD = 3
PRIOR_FOR_CLASSES = "layer"
HARDEST_ROWS = 0.05
LEAST_FOLD_SHARE = 0.05
MINIBATCH = SINGLE._replace(activation="gelu", hidden=(64, 64))
STEPS_BY_COST = ((2e9, 200), (2e10, 100), (np.inf, 50))
PATIENCE, LONE_PATIENCE, CHEAP_STEP = 4, 12, 3e7
LARGEST_MATRIX, DEAREST_STEP, MANY_OUTPUTS, DEAREST_STEP_FOR_MANY_OUTPUTS = 3000, 4e11, 3, 8e9
LEARNING_RATE, MINIBATCH_STEPS, EPOCHS = 0.01, (2000, 20_000), (10, 100)
BATCH_SIZES = ((5000, 64), (200_000, 256), (np.inf, 1024))
COPIES_OF_CURVATURE, COPIES_OF_WEIGHTS = 8, 24
BLOCK_ROWS = (64, 1024)
FOLDS, FEWEST_FOLDS, MOST_OUT_OF_FOLD_ROWS = 10, 4, 20_000
FENCE_QUANTILE, FENCE_WIDTHS, FENCE_SOFTNESS = 0.05, 3, 0.25
RANK_BINS, NARROWEST_BIN = 8, 0.05
THRESHOLDS_AN_INPUT, MOST_THRESHOLDS, THRESHOLDS_ROUNDED_TO = range(3, 9), 96, 8
TEMPERATURE, ROWS_AT_TEMPERATURE, LOG_TEMPERATURE_FACTORS = 0.3, 1000, np.linspace(-3, 3, 25)
PLAIN_BONUS, PRECISION_CHARGE, PRECISION_CHARGE_FOR_CLASSES = 0.6, 0.5, 2.0
STUDENT_MEDIAN_SQUARE = 0.549
LEAST_NOISE = 1e-3
LEAST_FAMILY_SHARE, ROWS_TO_COMPARE = 0.03, 128
LEAST_DOF, USUAL_DOF, GAUSSIAN_DOF = 3.0, 9.0, 1e6
LEAST_VARIANCE, LEAST_SCALE, CONSTANT_WITHIN_Y_STD = 1e-30, 1e-100, 1e-6
LEAST_SPARE = 0.35
NOISE_LEVELS, FEATURE_LIMIT = 4, 2.5
DOF_LEEWAY, FACTOR_LEEWAY, NOISE_LEEWAY, FEATURE_EFFECT, LEVEL_EFFECT = 1.0, 0.6, 1.0, 0.05, 1.0
LOGIT_FACTOR_LEEWAY = 0.5
LARGEST_LOG_FACTOR, LARGEST_LOG_NOISE_CHANGE = 3.0, 12.0
WIDENING = 3
