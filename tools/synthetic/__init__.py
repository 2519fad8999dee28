"""Generated scenes, targets and nuisances, for the demo, calibration, evaluation, training and the tests."""
