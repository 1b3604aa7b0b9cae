# Ridge paths on inputs of decaying variance.
name: ridge
data: {kind: teacher, target: linear, spectrum: 1, noise: 0.3}
loss: square
grid:
  n: [125, 250, 500, 1000, 2000]
  d: 400
  seeds: 860
algorithms:
  ridge: {model: linear, lam: {log: [1e-5, 1], count: 20}}
decompose: false
