"""Generated scenes, targets and nuisances, for the demo, calibration, evaluation, training, benchmarks and tests.

Scenes are `desert`, `ground`, `walk` and `integer_scene`. Targets are `outlines` and `sprites`, and a `crossing`
moves one. `nuisances` go over any footage. Places are complex numbers, x + yj.
"""
