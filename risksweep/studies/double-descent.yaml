# The risk falls, peaks where the model first interpolates (m = n) and falls again; ridge removes the peak.
name: double-descent
data: {kind: teacher, inputs: gaussian, target: single_index, link: tanh, noise: 0.2}
loss: square
grid:
  n: [100, 200]
  # The range in n crowds points around each peak, and puts one exactly on it.
  m: [{log: [2, 2000], count: 22}, {linear: ["= 0.7 * n", "= 1.3 * n"], count: 13}]
  d: 10
  seeds: 40
algorithms:
  min-norm: {model: random_features, solver: exact}
  ridge: {model: random_features, solver: exact, lam: [1e-2, 1e-1]}
