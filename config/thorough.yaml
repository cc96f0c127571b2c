# A budget for a cluster: more rows, five repeats of the folds, tuned ensembles and the full genetic search.
comparison:
  rows: 5000
  repeats: 5
  inner_folds: 5
  tuning_rows: 4000
  random_forest: {trees: [1000], max_features: [log2, sqrt, 0.3]}
  neural_network: {alpha: [1.e-4, 0.01, 0.1, 1], epochs: 200, step: 0.002}
  gradient_boosting: {learning_rate: [0.03, 0.1], max_leaf_nodes: [7, 31], rounds: 2000}
  mkl_genetic: {generations: 100, max_rows: 5000, max_views: null, max_classes: null}
  lmkl: {C: [0.1, 1, 10, 100], max_steps: 100, max_rows: 5000, max_classes: null}
scaling:
  datasets: [fashion]
  row_steps: [1000, 2000, 5000, 10000, 20000, 56000]
  feature_steps: [25, 50, 100, 200, 400, 784]
  rows_for_features: 5000
  repeats: 5
  mkl_low_rank: {rank: 1000}
ablation:
  rows: 1200
  stress_rows: 1200
  noise_views: [1, 2, 5, 10]
  missing_shares: [0.1, 0.2, 0.3, 0.4, 0.5]
