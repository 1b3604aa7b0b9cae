# With enough random features, ridge has the risk of their kernel.
name: features-vs-kernels
data: {kind: teacher, inputs: gaussian, target: two_layer, noise: 0.1}
loss: square
lam: 1e-3
grid:
  n: 200
  m: {log: [8, 4096], count: 10}
  d: 8
  seeds: 20
algorithms:
  # `normalise` scales the features so that lam means the same for them as for their kernel.
  # A kernel has no m, so it is drawn as a level.
  relu features: {model: random_features, activation: relu, normalise: true}
  relu kernel: {model: kernel, kernel: random_features, activation: relu}
  fourier features: {model: fourier_features, normalise: true}
  gaussian kernel: {model: kernel, kernel: gaussian}
n_test: 2000
decompose: false
report: {y: [excess]}
