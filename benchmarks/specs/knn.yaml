# Regression on the m nearest neighbours.
name: knn
data: {kind: teacher, target: single_index, link: tanh, noise: 0.3}
loss: square
grid:
  n: [250, 1000, 4000, 16000]
  m: [1, 2, 4, 8, 16, 32]
  d: 8
  seeds: 128
algorithms:
  knn: {model: knn}
decompose: false
n_test: 10000
