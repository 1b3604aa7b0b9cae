# Risk can fall three times as m grows: each scale of the inputs adds a peak.
name: triple-descent
# The model takes the first m coordinates: 8 strong ones, then 92 faint ones, then middling ones.
# Least norm peaks at m = n = 40, and again at m = 132, where n of them are not faint.
data:
  kind: teacher
  blocks: "8 x 1, 92 x 1e-6, 700 x 1e-3"  # size x variance
  target: linear
  signal: 10  # makes the strong coordinates' part of the label of variance 1
  noise: 0.2
loss: square
grid:
  n: 40
  m: [{log: [1, 800], count: 21}, {linear: [32, 48], step: 4}, {linear: [116, 156], step: 8}]
  d: 800
  seeds: 100
algorithms:
  min-norm: {model: linear, solver: exact}
