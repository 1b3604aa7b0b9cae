# Logistic, hinge and square losses all lead to the Bayes classifier here.
name: surrogate-losses
# Two Gaussian classes, with clean labels and with one in ten flipped.
data: {kind: mixture, separation: 1.5, flip: [0, 0.1]}
score: zero_one  # each algorithm trains on its surrogate, and all are measured by their mistakes
grid:
  n: {log: [5, 2560], count: 10}
  d: 10
  seeds: 100
algorithms:
  # While the classes are separable, these two give the same classifier: the largest margin.
  logistic: {model: linear, solver: exact, loss: logistic}
  hinge: {model: linear, solver: exact, loss: hinge}
  # This one peaks at n = d, as in regression.
  square: {model: linear, solver: exact, loss: square}
report: {y: [risk, excess]}
