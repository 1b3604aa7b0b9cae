# Risk falls, peaks at m = n and falls again; ridge removes the peak.
name: double-descent
data: {kind: teacher, inputs: gaussian, target: linear, noise: 0.2}
loss: square
grid:
  n: [100, 200]
  # The second range crowds points around each peak, and puts one exactly on it.
  m: [{log: [4, 2048], count: 19}, {linear: ["= 0.7 * n", "= 1.3 * n"], count: 7}]
  d: 30
  seeds: 40
algorithms:
  # From m = n on, this one fits every training row. Just there, only huge weights can.
  min-norm: {model: random_features, activation: erf, solver: exact}
  ridge: {model: random_features, activation: erf, solver: exact, lam: 0.03}
