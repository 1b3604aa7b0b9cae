# Among perfect fits, GD from zero finds the least norm, or the largest margin.
name: implicit-bias
# With fewer rows than dimensions, many predictors fit every label.
data: {kind: teacher, inputs: gaussian, target: linear, weights: decaying, labels: sign}
loss: [square, logistic]
score: zero_one
grid:
  n: 30
  d: 50
  steps: {log: [10, 30000], count: 12}
  seeds: 20
algorithms:
  gd from zero: {model: linear, solver: gd}
  # No gradient touches the part of the start that is orthogonal to the rows. The square loss
  # keeps it for good, and the logistic loss outgrows it slowly.
  gd from a random start: {model: linear, solver: gd, init_scale: 0.5}
  # Adam rescales each coordinate, and so heads for another of the perfect fits.
  adam from zero: {model: linear, solver: adam, lr: 0.01, batch: "= n", sampling: cyclic}
  least norm or largest margin: {model: linear, solver: exact}
decompose: false
report: {x: steps, y: [margin, norm, risk]}
