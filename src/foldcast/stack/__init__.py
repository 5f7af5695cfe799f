"""The meta-learner, calibration and serving."""
