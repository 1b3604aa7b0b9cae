# A learning curve of ten-class logistic regression on a table of digits.
name: curve
data: {kind: file, example: digits}
loss: cross_entropy
grid:
  n: [100, 200, 400, 800, 1400]
  seeds: 430
algorithms:
  softmax: {model: linear, lam: [1e-3, 1e-2, 1e-1]}
decompose: false
