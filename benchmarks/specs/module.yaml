# A residual network that the user wrote, trained by SGD.
name: module
data: {kind: teacher, target: single_index, link: tanh, noise: 0.3}
loss: square
grid:
  n: [256, 4096]
  m: [32, 128]
  d: 32
  seeds: 48
algorithms:
  network: {model: "../residual.py:Residual", solver: sgd, batch: 32, steps: 2000, lr: [0.01, 0.03]}
decompose: false
n_test: 10000
