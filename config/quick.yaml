# Every section of the report, from a few models on small data sets.
thesis:
  datasets: [heart]
  repeats: 3
  models: [tree, knn, naive_bayes, svm, neural_network, mkl_genetic, mkl_uniform, mkl_random]
localized:
  datasets: [heart_statlog, sonar]
  rows: 600
ablation:
  datasets: [stroke]
  models: [mkl_auto, logistic_regression]
  noise_views: [2]
  missing_shares: [0.3]
comparison:
  datasets: [heart, sonar, stroke]
  models: [knn, svm, logistic_regression, gradient_boosting, best_view, mkl_uniform, mkl_auto, mkl_lp, mkl_alignment]
scaling:
  row_steps: [250, 500, 1000]
  feature_steps: [8, 24, 57]
  rows_for_features: 500
  repeats: 1
