"""The committee's constants, each with its derivation or its measured effect.

Effects are from `bench/defaults.py`, on the tables of `bench/tuning_tables.py`. "+1%" is the change
in RMSE, and "-0.01" that in log-likelihood for each row. They are on the noisy tables unless
another group is named, and one of under 1% or 0.005 is near its standard error. A step's cost is in
multiplications, of which two cores do about 3e10 a second. The effects of the networks' constants
are those on a committee without kernel members, which is what an export holds.
"""

import numpy as np

from jaxreg.bayes.kernel.evidence import Part
from jaxreg.committee.given import Recipe

# Targets

# The tags of the kinds, in order. The first that suits a sample is used.
TARGETS = ("ordered", "classes", "limited", "real")
# A constant target's scale is its rounding, or so much of a known error bar. Its square must not
# underflow.
CONSTANT_WITHIN_Y_STD, LEAST_SCALE = 1e-6, 1e-100

# A floor at zero is sought where the least value is within so many standard deviations of it. It
# needs this rise in log likelihood, or so many exact zeros.
CROWDING, EVIDENCE_FOR_A_FLOOR, ZEROS_AT_A_FLOOR = 1.5, 1.0, 2
LEAST_CUT_OFF = 0.02  # of a Gaussian, below zero. Many rows would make any less look like evidence
# Soft scales, as the quantiles of the distances from a limit that give the softness and margin.
PLAIN, LOGARITHMIC = (0.0, 0.5), (1.0, 0.25)
BENDS = (PLAIN, (0.25, 0.25), (0.75, 0.5), (1.0, 0.0), (1.0, 0.5))  # that the errors may have
# A plain link's softness: this share of the values' spread, and this of the function's error.
LEAST_SOFTNESS, SOFTNESS_BY_ERROR = 1e-3, 0.5
SPREAD_FACTORS = np.linspace(0, 1.5, 31)  # on the errors' own spread, that a link may have
ONSETS = (0.0, 0.03, 0.1, 0.3, 1.0)  # of that spread, in the values' median distance from a limit
LEAST_EXPECTED = 0.01  # in the same unit: added to means and values, for their logarithms
LEAST_START = 0.01  # of the median squared error: the least noise from which calibration starts
ROWS_TO_CHOOSE_A_BEND = 500
CENTRING_ROUNDS = 2
NARROW_CELL = 0.5  # of a typical error: a density is then within 1% of the cell's probability
# The pilot that chooses the members' scale. Its rows are one block of a kernel's evidence.
PILOT_ROWS, FEWEST_PILOT_ROWS = 256, 4
# Logarithms must add this log evidence in all, and this for each row. For each unit of the latter,
# they may add so much to the log of the RMSE.
EVIDENCE_FOR_LOGARITHMS, EVIDENCE_A_ROW, LOSS_FOR_LOGARITHMS = 3.0, 0.05, 0.15

CUT_LEEWAY = 0.5  # in grades, about even steps
LEAST_GRADE_NOISE = 0.05  # in grades, for members that fit their rows exactly

# Members

# Without thresholds: +1.7%, and +4% on precise tables. Without ranks: +1.8% on inputs that span
# decades, but -0.7% on precise tables. With one start for all, stiff or flexible: +0.5% on a
# factorial design, and no clear change elsewhere.
NETWORKS = (
    Recipe("network", "ranks", "gelu", signal_to_noise=10.0, warmup=4, prior="ard"),
    Recipe("network", "thresholds", "tanh", signal_to_noise=10.0, warmup=4, prior="ard"),
    Recipe("network", "standardized", "gelu", signal_to_noise=100.0, warmup=10, prior="ard"),
    Recipe("network", "standardized", "gelu", signal_to_noise=3.0, warmup=4, prior="ard"),
    Recipe("network", "thresholds", "tanh", signal_to_noise=30.0, warmup=10, prior="ard"),
    Recipe("network", "standardized", "gelu", signal_to_noise=10.0, warmup=4, prior="ard"),
    Recipe("network", "thresholds", "tanh", signal_to_noise=1.0, warmup=4, prior="ard"),
)
# With networks in their place: +1.4%, but -1% on precise tables.
LINEAR = (Recipe("linear", "standardized", warmup=4), Recipe("linear", "ranks", warmup=4))
MEMBERS_FOR_EACH_LINEAR = 3  # where the user counts them; otherwise each fold has one
# Each leaves a fold of its own out of its tuning. All have three parts, and so one compiled form.
KERNELS = (
    Recipe("kernel", parts=(Part(2.5, 3, 1), Part(0.5, 0.7, 0.08), Part(1.5, 1.5, 0.2))),
    Recipe(
        "kernel", parts=(Part(2.5, 3, 1), Part(1.5, 0.7, 0.08), Part(1.5, 1.5, 0.2)), scatter=0.7
    ),
    Recipe("kernel", parts=(Part(2.5, 1.5, 1), Part(1.5, 0.3, 0.1), Part(0.5, 1.5, 0.1))),
    Recipe("kernel", parts=(Part(1.5, 3, 1), Part(0.5, 0.7, 0.08), Part(2.5, 1, 0.2)), scatter=0.7),
)
PILOT = KERNELS[0]
FEWEST_KERNEL_ROWS = 20  # fewer cannot tell which pool is the better
MOST_KERNEL_OUTPUTS = 8  # each has a kernel of its own, to tune and to compile
MOST_WHOLE_KERNEL_ROWS = 2048  # a root of 34 MB, for all the outputs. Beyond it, kernels are local
# A label holds at most a bit or two, too little to tune a precision for every input.
PRIOR_FOR_CLASSES = "layer"

SINGLE = Recipe("network", "standardized", "tanh", 10.0, 4)  # `fit_posterior`'s own defaults
CLASSIC, CLASSIC_STEPS = SINGLE._replace(hidden=(10,), prior="single"), 1000  # `trainbr`'s

# A wide table's networks and kernels see projections. A network then has under 1,100 weights.
MOST_INPUTS, PROJECTIONS = 48, 36
COMPONENTS, MOST_RIDGES = 16, 4  # among them; the rest are chosen inputs
ROWS_TO_PROJECT = 2000  # they show an input that explains 1% of the variance
SCREENING_POWERS = 3  # of an input: enough for a slope, a peak and a step
FALSE_INPUTS = 0.5  # the chance of taking one more input when none matters

# Evidence updates without progress. With 2: +0.5%.
PATIENCE = 4
# A lone network has no other to cover for it, so it waits longer where a step takes a millisecond.
# With 4: +0.4%.
LONE_PATIENCE, CHEAP_STEP = 12, 3e7

# A second round, where the noise is under this share of the targets' spread. Without it: +1.2%.
FAINT_NOISE = 0.06
# Its members have one hidden layer, for a smooth target; that is all of the effect above.
SMOOTH = Recipe("network", "standardized", "gelu", 30.0, 6, (20,), "ard")
# But where thresholds have this share, they run on thresholds for so many steps, unpruned. Without
# them: +8% on a design with small interactions, and no change on the other tables.
SHARP_SHARE, SHARP_STEPS = 0.25, 60

DEAREST_SECOND_ROUND = 5e8  # in a step's cost

# Sizes, as (size, value) at the ends of a power law.

# Of each of two hidden layers. With 8: +4% on precise tables, and no change on noisy ones. More
# rows can determine more weights.
WIDTH_BY_ROWS = ((2000, 16), (6000, 24))
# By a step's cost. They keep a fit of 50,000 rows within about four minutes.
NETWORKS_BY_COST = ((1e9, 12), (1e10, 8), (3e10, 5))
STEPS_BY_COST = ((2e9, 200), (1.5e10, 100), (3e10, 50))
# Where exact curvature ends: a matrix of 72 MB, or a step of over ten seconds.
LARGEST_MATRIX, DEAREST_STEP = 3000, 4e11
# With classes, or more outputs than kernels take, a committee stops at a quarter of a second.
DEAREST_STEP_FOR_MANY_OUTPUTS = 8e9
DEAREST_LINEAR_STEP = 1e10  # of a linear model on all of a wide table's inputs

# Minibatches. The effects are on three large tables, and come mostly from the hardest.

MINIBATCH = SINGLE._replace(activation="gelu", hidden=(64, 64))  # with 16 units: +12%
MINIBATCH_NETWORKS = 6
LEARNING_RATE = 0.01  # Adam's first, and less in proportion for wider layers. With 0.001: +29%
# The fewest and the most updates, and epochs. With a fifth of the work: +26%.
MINIBATCH_STEPS, EPOCHS = (2000, 20_000), (10, 100)
# As (under so many rows, the batch), so that an epoch has at least twenty updates on a large table.
BATCH_SIZES = ((5000, 64), (200_000, 256), (np.inf, 1024))

# Transforms

# Fences stand so many widths beyond the values between these quantiles: for a Gaussian, at 11
# standard deviations, so ordinary data never meet them. Without fences: +0.2%.
FENCE_QUANTILE, FENCE_WIDTHS = 0.05, 3
FENCE_SOFTNESS = 0.25  # a value a million deviations beyond a fence then lies under four beyond it
RANK_BINS = 8  # steps as wide as their bins overlap, so the rank is right to about a sixteenth
NARROWEST_BIN = 0.05  # in standard deviations: tied values would make a bin of no width
# As many as the total allows. With 96 columns and half the width, a network has under 900 weights.
THRESHOLDS_AN_INPUT, MOST_THRESHOLDS = range(3, 9), 96
THRESHOLDS_ROUNDED_TO = 8  # with blanks, so that similar tables share their compiled code

# Folds

FOLDS = 8
# With fewer groups of rows, a member would lose a third of them, so none is left out.
FEWEST_FOLDS = 4
MOST_OUT_OF_FOLD_ROWS = 20_000  # they measure an error to 0.5%
# A fold whose members have less of the shares counts for less, in calibration and in the expected
# error. Where few members find the pattern, that error is then 1.3 times the real one, and not 2.5.
LEAST_FOLD_SHARE = 0.05
# A member's noise variance is at least this share of the out-of-fold squared error, less that of
# the hardest rows. A collapse goes many powers of ten lower, and a sound member's is seldom near
# it.
LEAST_NOISE, HARDEST_ROWS = 1e-3, 0.05

# Shares

# In log evidence for each value. With 1: +0.4%, and +1.3% on precise tables. With 0.1: -0.9% there,
# but one member then takes nearly all on small awkward tables, and their intervals cover too
# little.
TEMPERATURE = 0.3
ROWS_AT_TEMPERATURE = 1000  # beyond them it falls as the evidence's own error does: as 1 / √rows
TEMPERATURE_LEEWAY = 1.0  # with the temperature fixed: +1.8% on precise tables
POOL_LEEWAY = 1.5  # on the log odds between the two pools, about even shares
DEVIATIONS = np.linspace(-4, 4, 33)  # of a normal prior, at which a posterior mean is taken
# One pool's errors may be a thousand times the other's, and then even a share of 0.2% does harm.
POOL_DEVIATIONS = np.concatenate([[-10, -6], DEVIATIONS, [6, 10]])
PLAIN_BONUS = 0.6  # in log share, for a network on standardized inputs. Without it: +0.5%
# Tuning a needless parameter raises a log likelihood by χ² / 2: ½ on average.
PRECISION_CHARGE = 0.5
# The loss's largest squared scale, over the best shares' mean square. Far worse shares would set it
# so wide that the good ones all looked alike.
WIDEST_LOSS = 100.0
STUDENT_MEDIAN_SQUARE = 0.549  # of Student's t with 4 degrees of freedom: 0.7407²
# A family with less of the shares keeps no covariance. Keeping all changes the log-likelihood by
# under 0.001.
LEAST_FAMILY_SHARE = 0.03
ROWS_TO_COMPARE = 128  # a family's variances by: two small blocks

# Calibration. A leeway is the standard deviation of a prior on a logarithm.

LEAST_DOF = 3.0  # the standard deviation must stay finite
USUAL_DOF, DOF_LEEWAY = 9.0, 1.0  # with 30: -0.006; with a leeway of 3: -0.002
GAUSSIAN_DOF = 1e6  # a t whose quantiles are a Gaussian's to six digits
LEAST_VARIANCE = 1e-30  # in standardized units: the rounding of float64
FACTOR_LEEWAY = 0.6  # on the two variances. With them held at 1: -0.02, and -0.04 on precise tables
# An out-of-fold variance between members is divided by 1 - Σ share², but by no less than for two
# members at 3 to 1: beyond that it only measures a poor member. With no division: -0.003.
LEAST_FREE_SHARE = 0.375
NOISE_LEEWAY = 1.0  # a variance from n rows has a log that errs by √(2 / n): at most this
# The noise may follow the mean, in a step for each quarter of the rows. Without that: -0.016.
NOISE_LEVELS, LEVEL_EFFECT = 4, 1.0
# The scale of a Cauchy prior on each input's effect on the noise. With none: -0.002. With 0.5:
# -0.006 on precise tables.
FEATURE_EFFECT = 0.05
# The one correction. The scale was fitted to n errors that new rows will not repeat, so it is
# widened by 1 + this / n. Without it, 95% intervals cover 81% after five rows; on the noisy tables,
# 94.2% in place of 95.1%.
WIDENING = 3
# On classes, with the factor held at 1: -0.004; with a leeway of 3: -0.006.
LOGIT_FACTOR_LEEWAY = 0.5
LARGEST_LOG_FACTOR = 3.0  # five leeways: no factor is beyond 20
LARGEST_LOG_NOISE_CHANGE = 12.0  # the noise may be 400 times the members' own, or as far below

# Running

# Rows are padded to 1 or to one of these, so that no other count is ever compiled.
BLOCK_ROWS = (64, 1024)
# Arrays alive at once in one member's solver: those of the curvature's size, and, in minibatch
# training, the optimizer's, the curvature's and the result's copies of the weights.
COPIES_OF_CURVATURE, COPIES_OF_WEIGHTS = 8, 24
SECONDS_TO_RELEASE = 2  # freed memory, which gathers at up to 80 MB a second while members fit
VALUES_TO_FIND_CELLS = 80  # for each row: its nearest centres, their distances, and the sorting
