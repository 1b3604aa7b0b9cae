# Ridge regression with a Gaussian kernel.
name: kernel
data: {kind: teacher, target: single_index, link: tanh, noise: 0.3}
loss: square
grid:
  n: [250, 500, 1000, 2000]
  d: 16
  seeds: 160
algorithms:
  kernel: {model: kernel, kernel: gaussian, lam: [1e-4, 1e-3, 1e-2]}
decompose: false
n_test: 10000
