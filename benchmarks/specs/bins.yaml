# Piecewise constants on the square.
name: bins
data: {kind: teacher, inputs: uniform, target: single_index, link: sin, noise: 0.3}
loss: square
grid:
  n: [100, 300, 1000, 3000, 10000, 30000, 100000]
  m: [4, 16, 64, 256, 1024, 4096]
  d: 2
  seeds: 9000
algorithms:
  bins: {model: piecewise_constant}
decompose: false
n_test: 10000
