# On real digits, Fourier features are worst at m = n and best far past it.
name: digits
# scikit-learn's 1,797 digits of 8 × 8 pixels, which lie in [0, 1] and share one scale already.
data: {kind: file, example: digits, test_fraction: 0.4, standardise: false}
loss: square
grid:
  n: [300, 1000]
  # With the intercept, m = n − 1 features are the fewest that fit every row.
  m: [{log: [10, 6000], count: 18}, {linear: ["= 0.7 * n - 1", "= 1.3 * n - 1"], count: 7}]
  bandwidth: 3
  seeds: 12
algorithms:
  min-norm: {model: fourier_features, solver: exact}
  ridge: {model: fourier_features, solver: exact, lam: 0.03}
  kernel: {model: kernel, solver: exact}
decompose: false
report: {y: [risk, error]}
