# Double descent in ridge regression on random features: 41,472 jobs.
name: descent
data: {kind: teacher, inputs: gaussian, target: single_index, link: tanh, noise: 0.3}
loss: square
grid:
  n: [256, 512, 1024]
  m: [16, 32, 64, 96, 128, 192, 256, 320, 384, 448, 512, 640, 768, 896, 1024, 1280, 1536, 2048]
  d: 32
  seeds: 128
algorithms:
  ridge:
    model: random_features
    activation: relu
    solver: exact
    dtype: float64
    lam: [0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1]
decompose: false
n_test: 10000
