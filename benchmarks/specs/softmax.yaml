# Logistic regression on ten classes, along a path of penalties.
name: softmax
data: {kind: mixture, classes: 10, separation: 3}
loss: cross_entropy
grid:
  n: [250, 500, 1000, 2000, 4000]
  d: 100
  seeds: 400
algorithms:
  softmax: {model: linear, lam: [1e-3, 3e-3, 1e-2, 3e-2, 1e-1]}
decompose: false
n_test: 10000
