"""An upper bound on the least risk of a class that is not convex, from several starts.

The truth is the label, so there is no noise to overfit. Everything runs on the CPU in float32, on
rows rounded to float32: optimisers magnify rounding errors, and this keeps those of a device or of
the labels' scale from reaching them.
"""
