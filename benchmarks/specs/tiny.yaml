# Least squares so small that overhead is all there is: 10⁴ jobs, or 10⁶ with grid.seeds=10000.
name: tiny
data: {kind: teacher, inputs: gaussian, target: linear, noise: 0.3}
loss: square
grid:
  n: {linear: [40, 420], step: 20}
  m: [2, 4, 8, 16, 32]
  d: 32
  seeds: 100
algorithms:
  ols: {model: linear, solver: exact}
decompose: false
n_test: 10000
