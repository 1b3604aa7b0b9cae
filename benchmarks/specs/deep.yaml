# ReLU networks of three hidden layers, trained by SGD.
name: deep
data: {kind: teacher, target: single_index, link: tanh, noise: 0.3}
loss: square
grid:
  n: [256, 4096]
  m: [32, 128]
  d: 32
  seeds: 72
algorithms:
  network: {model: mlp, depth: 3, solver: sgd, batch: 32, steps: 2000, lr: [0.03, 0.1]}
decompose: false
n_test: 10000
