# Fitting the training rows is not learning: the memoriser never improves.
name: memorisation
data: {kind: teacher, inputs: uniform, target: single_index, link: sin, noise: 0.25}
loss: square
grid:
  n: {log: [4, 256], count: 7}
  d: 1
  seeds: 60
algorithms:
  # Two perfect fits. One predicts 0 off its rows; the other tends to twice the Bayes risk.
  memoriser: {model: memoriser}
  nearest neighbour: {model: knn, m: 1}
  # Averaging gives up the perfect fit, and tends to the Bayes risk.
  local average: {model: knn, m: "= sqrt(n)"}
report: {x: n}
