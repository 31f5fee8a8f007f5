"""Arrays in, a fitted committee out: members, a target, folds, weights and calibration."""
