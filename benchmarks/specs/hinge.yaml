# A linear support vector machine along a path of penalties.
name: hinge
data: {kind: mixture, separation: 1.5}
loss: hinge
grid:
  n: [250, 500, 1000, 2000, 4000]
  d: 200
  seeds: 48
algorithms:
  svm: {model: linear, lam: [1e-3, 3e-3, 1e-2, 3e-2, 1e-1, 3e-1, 1]}
decompose: false
