# Logistic regression along a path of penalties.
name: logistic
data: {kind: mixture, separation: 1.5}
loss: logistic
grid:
  n: [250, 500, 1000, 2000, 4000]
  d: 200
  seeds: 600
algorithms:
  logistic: {model: linear, lam: [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]}
decompose: false
