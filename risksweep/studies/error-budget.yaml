# Optimisation, approximation and estimation each dominate the error in turn.
name: error-budget
data: {kind: teacher, inputs: gaussian, target: linear, weights: decaying, noise: 0.4}
loss: square
grid:
  n: 200
  # A small model is held back by approximation, and a large one by estimation.
  m: [1, 3, 8, 20, 60, 140]
  d: 140
  # Any model is held back by optimisation at first. The largest does best if it stops early.
  steps: {log: [1, 3000], count: 15}
  seeds: 60
algorithms:
  gd: {model: linear, solver: gd, lr: 0.1}
report: {x: steps, y: [excess]}
