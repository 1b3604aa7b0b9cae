# Lasso paths, with fewer rows than columns and with more.
name: lasso
data: {kind: teacher, target: linear, weights: decaying, noise: 0.3}
loss: square
grid:
  n: [125, 250, 500, 1000, 2000]
  d: 400
  seeds: 760
algorithms:
  lasso: {model: linear, penalty: l1, lam: {log: [3e-3, 3e-1], count: 20}}
decompose: false
