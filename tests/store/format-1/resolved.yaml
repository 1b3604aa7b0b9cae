# python 3.11.7, risksweep 0.1.0, torch 2.13.0+cpu, numpy 2.4.6, scipy 1.17.1, ray 2.61.0, mlflow 3.19.0, pyarrow 26.0.1
name: stored
data: {noise: 0.5}
grid:
  ratio: [2, 4, 8]
  d: 4
  n: = ratio * d
  seeds: 3
algorithms:
  ols: {model: linear}
  ridge:
    model: linear
    lam:
      tune: [0.01, 1]
  gd:
    model: linear
    solver: gd
    lr: [0.1, 9]
    steps: 50
