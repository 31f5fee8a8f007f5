"""The exact solver: Levenberg-Marquardt steps and evidence updates, on the full curvature."""
