# Small ReLU networks trained by SGD: 1,152 jobs.
name: nets
data: {kind: teacher, inputs: gaussian, target: single_index, link: tanh, noise: 0.3}
loss: square
grid:
  n: [256, 1024, 4096]
  m: [8, 32, 128]
  d: 32
  seeds: 64
algorithms:
  network:
    model: two_layer
    activation: relu
    bias: false
    intercept: false
    solver: sgd
    dtype: float32
    batch: 32
    steps: 4000
    lr: [0.03, 0.1]
decompose: false
n_test: 10000
