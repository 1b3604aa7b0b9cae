# Least squares wins under Gaussian noise, and robust losses under heavy tails.
name: robust-losses
data:
  kind: teacher
  target: linear
  noise: 0.5
  noise_law: [gaussian, laplace, student_t]  # from light tails to heavy
  dof: 2.5
score: square  # each algorithm trains on its own loss, and all are measured in this one
grid:
  n: {log: [20, 1280], count: 7}
  d: 10
  seeds: 100
algorithms:
  square: {model: linear, solver: exact, loss: square}
  huber: {model: linear, solver: exact, loss: {name: huber, delta: 0.5}}
  absolute: {model: linear, solver: exact, loss: absolute}
report: {y: [excess]}
