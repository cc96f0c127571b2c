# Every setting and its default. To change some, put only those in a file of your own and pass it with
# --configfile: mappings are merged, and lists are replaced.

# The studies are thesis, localized, comparison, ablation and scaling.
studies: all             # Or a list. With comparison.reference_scores, `all` is only the comparison.
datasets: all            # Or a list: each study runs those of its data sets that are in it. Any list of data
                         # sets may name the suites: tables, multiview, held_out and survival.
models: all              # Or a list, likewise.

data_dirs: []            # Directories searched for upstream files or archives before any download.
offline: false           # true: try no download.
require_all_data: false  # true: a data set that cannot be reached is an error.
fork_server: true        # false: each job starts a new interpreter. See docs/configuration.md.
sources: {}              # Other URLs for a data set, such as gisette: [https://example.org/gisette.zip]

# Your own data, which joins the comparison. docs/own-data.md has every key.
#   trial: {path: trial.xlsx, target: outcome, positive: relapse, groups: patient_id, ignore: [notes],
#           views: {clinical: [age, bmi], genes: ["gene_*"]}}
custom_datasets: {}

# Your own models, which join the comparison: any class with scikit-learn's fit and predict. docs/benchmark.md
# has every key.
#   extra_trees: {estimator: "sklearn.ensemble:ExtraTreesClassifier", grid: {max_features: [sqrt, 0.3]}, family: other}
custom_models: {}

# In each study below, a key that names a model holds that model's settings. A list is a grid to tune on.

thesis:
  datasets: [heart, pendigits, adult, mushrooms, fashion, hiragana, gisette, volcanoes, volcanoes2]
  models: all
  rows: 1200             # Larger data sets are sampled.
  test_share: 0.2
  folds: 5
  repeats: 5             # The thesis's own split, then further seeds on the same rows.
  seed: 0
  alpha: 0.05            # One minus the level of each claim's interval.
  margin: 0.02           # A difference in F1 that is too small to matter for a claim.
  tree: {min_samples_leaf: [1]}
  knn: {k: [1, 2, 3, 5, 7, 9, 11]}
  naive_bayes: {var_smoothing: [1.e-9, 1.e-8, 1.e-7, 1.e-6, 1.e-5, 1.e-4, 1.e-3, 0.01, 0.1, 1]}
  random_forest: {trees: [100, 500, 1000], max_features: [sqrt]}
  svm:
    kernels: grid        # Linear, six RBF and three polynomial kernels.
    C: &thesis_C [1.e-5, 1.e-4, 1.e-3, 0.01, 0.1, 1, 10, 100]
  neural_network: {units: 100, alpha: [1.e-4], epochs: 200, step: 0.001, seed: 1}
  mkl_genetic: &thesis_genetic
    kernels: 40          # How many are drawn at random.
    C: *thesis_C
    halves: true         # One half of the training rows finds the weights, and the other chooses C.
    population: 18
    generations: 100
    holdouts: 5
    max_seconds: 39600
  mkl20_20: {<<: *thesis_genetic, kernels: 20, per_view: true}  # Only where there is a Sobel view.
  mkl_uniform: {kernels: 40, C: *thesis_C, halves: true}
  mkl_random: {kernels: 40, C: *thesis_C, halves: true}
  # Beyond the thesis: normalised kernels, the square of their sum, and kernels for each type of column.
  mkl_random_normalized: {kernels: 40, C: *thesis_C, halves: true, normalize: mean_diagonal}
  mkl_genetic_normalized: &normalized_genetic {<<: *thesis_genetic, normalize: mean_diagonal}
  mkl_genetic_square: {<<: *normalized_genetic, combination: square}
  mkl_genetic_by_type: {<<: *normalized_genetic, kernels: 20, per_type: true}  # Only where both types occur.

localized:
  # pima and arabidopsis have no download URL, and run only if the top-level `datasets` names them.
  datasets: [banana, german, heart_statlog, ionosphere, liver, pima, ringnorm, sonar, spambase, wdbc,
             vertebrates, arabidopsis]
  models: all
  rows: 1500
  C: [0.01, 0.1, 1, 10, 100]
  seed: 0
  alpha: 0.05            # The level of the slides' tests.
  margin: 0.02           # A difference in accuracy that is too small to matter for a claim.
  svm_l: {kernels: [L]}  # L is linear, P quadratic and G Gaussian.
  svm_p: {kernels: [P]}
  svm_g: {kernels: [G]}
  mkl_pg: {kernels: [P, G], p: 1}
  lmkl_pg: {kernels: [P, G], max_steps: 500}
  lmkl_lll: {kernels: [L, L, L], max_steps: 500}

comparison:
  datasets: [tables, multiview, held_out, survival]
  models: all
  focus: null            # The model that the leaderboards test against each other one; by default mkl_auto.
  reference_scores: false  # true: take the built-in models' scores on the built-in data sets from the package,
                         # instead of fitting them. Or the path of a file that `python -m mklstudy.reference` wrote.
  rows: 1200             # Of a built-in data set. Your own use every row.
  folds: 5
  repeats: 1
  small_table_repeats: 3 # Your own small tables repeat the folds up to this often, for up to 1000 predictions.
  inner_folds: 3
  metric: f1_macro       # What is tuned and compared; or balanced_accuracy, accuracy, auroc, log_loss.
  tuning_rows: 2000      # With more training rows, a sample of this size is tuned on.
  exact_rows: 50000      # With more training rows in a pair of classes, or twice as many in all, the support
  rank: [1000, 2000, 4000]  # vector machines are low-rank, with the best of these numbers of landmarks.
  undersample: false     # true: undersample each class of the training rows to the size of the smallest.
  seed: 0
  alpha: 0.05            # Shared by the contrasts, with Holm's correction.
  margin: 0.01           # A difference in the metric that is too small to matter.
  # Any model takes max_rows, max_classes and max_views, and is skipped beyond them. It also takes any
  # parameter of its estimator, such as random_forest: {min_samples_leaf: [1, 5]}.
  tree: {min_samples_leaf: [1, 3, 10, 30]}
  knn: {k: [1, 3, 5, 9, 15, 25, 45], max_rows: 200000}
  naive_bayes: {var_smoothing: [1.e-9, 1.e-3, 0.01, 0.1, 1]}
  random_forest: {trees: [300], max_features: [sqrt], max_rows: 500000}
  svm: &svm
    # An RBF kernel's number is its width, in units of the columns' spread.
    kernels: [linear, polynomial 2, polynomial 3, rbf 0.25, rbf 0.5, rbf 1, rbf 2, rbf 4]
    C: &C [0.1, 1, 10, 100]
    max_rows: 300000
  neural_network: {units: 100, alpha: [0.01, 1], epochs: 60, step: 0.005, max_rows: 500000}
  logistic_regression: &logistic {C: &linear_C [0.001, 0.01, 0.1, 1, 10, 100]}
  ridge: {C: [1.e-5, 1.e-4, 0.001, 0.01, 0.1, 1, 10]}  # For a numeric target. C is 1 / alpha.
  # Each penalty is a fraction of the smallest one at which all coefficients are zero.
  elastic_net: &elastic_net {l1_ratio: [0.5], penalty: [0.003, 0.01, 0.03, 0.1, 0.2, 0.4, 0.7]}
  gradient_boosting: &boosting {learning_rate: [0.1], max_leaf_nodes: [15], rounds: 500}
  # For survival. cox and coxnet need scikit-survival, as stacking and best_view then do.
  cox: {penalty: &cox_penalty [0.0003, 0.001, 0.003, 0.01, 0.03, 0.1, 1]}  # Relative to the total variance.
  # Views of at most 50 columns and a fifth of the widest have their penalty multiplied by narrow_view_factor.
  coxnet: {l1_ratio: [0.5], narrow_view_factor: [0.03, 0.3], penalty: [0.01, 0.03, 0.1, 0.2, 0.4, 0.7, 1]}
  random_survival_forest: {trees: 200, min_samples_leaf: [8, 25], max_rows: 100000}
  stacking: &stacking {C: *linear_C, trees: 100, cox_penalty: *cox_penalty, max_rows: 500000}
  best_view: {C: *linear_C, trees: 100, cox_penalty: *cox_penalty, svm_C: [1, 10, 100], widths: [1, 2],
              max_rows: 60000}
  mkl_uniform: &bank
    kernels: [linear, polynomial 2, rbf 0.5, rbf 1, rbf 2]
    per_view: true       # One copy of the kernels for each view.
    C: *C
    max_rows: 300000
  mkl_auto: {max_rows: 100000}
  mkl_genetic: {<<: *bank, population: 18, generations: 20, holdouts: 5, max_rows: 2500, max_classes: 5,
                max_views: 3}
  mkl_lp: &lp {<<: *bank, p: 1.5}
  mkl_alignment: {<<: *bank}
  mkl_easy: {<<: *bank, lam: 0.1}
  lmkl: {kernels: [linear, polynomial 2, rbf 1], per_view: true, C: [1, 10], max_steps: 10, max_rows: 2500,
         max_classes: 10}

ablation:
  datasets: [ibd, alzheimer_csf, crc, parkinson_speech, cells, flavia, ads]
  models: all
  rows: 600
  folds: 5
  stress_rows: 250       # Data sets of up to this many rows also get noise views, and lose views.
  noise_views: [5]
  noise_columns: 100
  missing_shares: [0.3]
  seed: 0
  mkl_auto: {steps: true}  # Its steps are turned on one after another.
  svm: *svm
  logistic_regression: *logistic
  elastic_net: *elastic_net
  gradient_boosting: *boosting
  stacking: *stacking
  mkl_uniform: *bank
  mkl_lp: *lp

scaling:
  datasets: [spambase]
  models: all
  row_steps: [250, 500, 1000, 2000, 3600]
  feature_steps: [4, 8, 16, 32, 57]
  rows_for_features: 1000
  repeats: 3             # At most 5; each holds out another fifth of the rows.
  seed: 0
  # Nothing is tuned here, so that a time is that of one fit.
  random_forest: {trees: [100], max_features: [sqrt]}
  svm: {kernels: [rbf 1], C: [10], max_rows: 20000}
  mkl_alignment: &scaling_bank {kernels: [linear, polynomial 2, rbf 0.5, rbf 1, rbf 2], C: [10], max_rows: 20000}
  mkl_low_rank: {<<: *scaling_bank, rank: 200, max_rows: null}
