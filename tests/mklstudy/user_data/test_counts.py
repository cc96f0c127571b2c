"""The detection of sequencing counts, and their normalisation for depth."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.stats import mannwhitneyu

from mklstudy.errors import InputError
from mklstudy.user_data.count_detection import are_counts
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table
from mklstudy.user_data.summary import InputSummary

N_SAMPLES, N_GENES = 80, 200
SHAPE, IS_DEEP = (N_SAMPLES, N_GENES), np.arange(N_SAMPLES) % 2 == 1
SHEET = pd.DataFrame({"sample": [f"S{index}" for index in range(N_SAMPLES)]})


def make_counts(log_mean=3, n_genes=N_GENES, seed=0):
    """Return negative binomial counts of one distribution, at a fourfold depth where IS_DEEP."""
    rng = np.random.default_rng(seed)
    depths = np.where(IS_DEEP, 4, 1) * rng.lognormal(0, 0.25, N_SAMPLES)
    means = np.outer(depths, rng.lognormal(log_mean, 2, n_genes))
    return pd.DataFrame(rng.poisson(means * rng.gamma(3, 1 / 3, means.shape))).add_prefix("gene")


@pytest.fixture
def read_counts(tmp_path):
    def read_counts(counts, is_view_file=True, is_confounded=False, **options):
        sheet = SHEET.assign(y=np.where(IS_DEEP if is_confounded else np.arange(N_SAMPLES) % 4 < 2, "yes", "no"))
        (sheet if is_view_file else sheet.join(counts)).to_csv(tmp_path / "sheet.csv", index=False)
        if is_view_file:
            SHEET[["sample"]].join(counts).to_csv(tmp_path / "rna.csv", index=False)
            options["view_files"] = {"rna": tmp_path / "rna.csv"}
        return read_table(tmp_path / "sheet.csv", target="y", id="sample", **options)

    return read_counts


def encode_counts(dataset, counts, **options):
    return read_new_samples(counts, json.loads(json.dumps(dataset.schema)), **options)


def test_are_counts_tells_counts_from_measurements():
    rng, counts = np.random.default_rng(0), make_counts().to_numpy().astype(float)
    sizes, is_given = rng.lognormal(0, 0.5, (N_SAMPLES, 1)), rng.random(SHAPE) < 0.12
    positive = {
        "genes": counts,
        "taxa": make_counts(1, 50).to_numpy(),
        "estimated": counts + rng.random(SHAPE) * (rng.random(N_GENES) < 0.3),
        "equal means": rng.poisson(50 * sizes, SHAPE),
    }
    negative = {
        "genotypes": rng.binomial(2, rng.uniform(0.05, 0.5, 2000), (N_SAMPLES, 2000)),
        "pixels": (sizes * rng.exponential(np.linspace(1, 150, N_GENES), SHAPE)).round().clip(max=255),
        "questionnaire": (3 * sizes + rng.normal(size=SHAPE)).round().clip(1, 7),
        "doses": is_given * rng.choice([5, 20, 250], N_GENES) * rng.integers(1, 5, SHAPE),
        "amounts": is_given * rng.lognormal(4, 1, SHAPE).round(),
        "laboratory values": (rng.lognormal(4, 1.5, 40) * rng.lognormal(0, 0.3, (N_SAMPLES, 40))).round(),
        "peak areas": (sizes * rng.lognormal(13, 1.5, N_GENES) * rng.lognormal(0, 0.3, SHAPE)).round(),
        "image descriptors": rng.normal(np.linspace(10, 800, N_GENES), 60, SHAPE).round().clip(min=0),
        "rounded cpm": (1e6 * counts / counts.sum(axis=1, keepdims=True)).round(),
        "rarefied": rng.multinomial(5000, counts / counts.sum(axis=1, keepdims=True)),
        "logarithms": np.log2(1 + counts),
    }
    assert [name for name, values in (positive | negative).items() if are_counts(values.astype(float))] == [*positive]


@pytest.mark.parametrize("log_mean", [3, 0])
def test_normalization_removes_the_association_with_depth(read_counts, log_mean):
    def compute_rejection_rate(dataset):
        return np.mean(mannwhitneyu(dataset.values[IS_DEEP], dataset.values[~IS_DEEP]).pvalue < 0.01)

    dataset = read_counts(make_counts(log_mean))
    raw = read_counts(make_counts(log_mean), view_types={"rna": "numeric"})
    assert compute_rejection_rate(dataset) < 0.04 and compute_rejection_rate(raw) > 0.5
    assert "--view-type rna=numeric" in " ".join(dataset.notes["said"])
    assert [entry.views for entry in InputSummary.from_notes(dataset.notes).normalized] == [["rna"]]


def test_noisy_features_are_masked_only_if_depth_predicts_the_target(read_counts):
    counts = make_counts().assign(gene0=np.resize([0] * 19 + [100], N_SAMPLES))  # Rare, but not sampling noise.
    assert read_counts(counts).schema["counts"][0]["masked_columns"] == []
    dataset = read_counts(counts, is_confounded=True)
    is_masked = ~dataset.values.any(axis=0)
    shallow_means = counts[~IS_DEEP].mean()[dataset.columns].to_numpy()
    assert is_masked[1:][shallow_means[1:] < 2].all() and not is_masked[shallow_means > 20].any() and not is_masked[0]
    assert "associated with the target" in dataset.notes["warnings"][0]
    np.testing.assert_allclose(encode_counts(dataset, counts).values, dataset.values)


def test_view_type_normalizes_a_narrow_view(read_counts):
    counts = make_counts(8, 5)
    np.testing.assert_array_equal(read_counts(counts).values, counts)
    dataset = read_counts(counts, view_types={"rna": "counts"})
    reference_depth = dataset.schema["counts"][0]["reference_depth"]
    np.testing.assert_allclose(2**dataset.values - 1, reference_depth * counts.div(counts.sum(axis=1), axis=0))
    for view_types, expected in [({"rna": "counts"}, "negative values"), ({"rnaa": "counts"}, "Did you mean 'rna'")]:
        with pytest.raises(InputError, match=expected):
            read_counts(counts - 2000, view_types=view_types)


def test_normalization_spares_clinical_columns_of_the_table(read_counts):
    rng = np.random.default_rng(1)
    clinic = pd.DataFrame({"age": rng.integers(40, 80, N_SAMPLES), "bmi": rng.normal(25, 3, N_SAMPLES).round(1)})
    clinic["male"] = rng.integers(2, size=N_SAMPLES)
    dataset = read_counts(clinic.join(make_counts()), is_view_file=False)
    np.testing.assert_array_equal(dataset.values[:, :3], clinic)
    np.testing.assert_allclose(dataset.values[:, 3:], read_counts(make_counts()).values)


def test_normalization_pools_the_views_of_one_library(read_counts):
    views = {f"pathway{digit}": [f"gene*{digit}"] for digit in range(10)}
    dataset = read_counts(make_counts(), is_view_file=False, views=views)
    np.testing.assert_allclose(dataset.values, read_counts(make_counts()).values)


def test_new_samples_are_normalized_one_by_one(read_counts):
    dataset, counts = read_counts(make_counts()), make_counts()
    np.testing.assert_allclose(encode_counts(dataset, counts.assign(novel_gene=10**6)).values, dataset.values)
    np.testing.assert_allclose(encode_counts(dataset, 30 * counts[7:8]).values, dataset.values[7:8])
    with pytest.raises(InputError, match="logarithms or proportions"):
        encode_counts(dataset, np.log2(1 + counts))


def test_new_samples_with_absent_features_keep_their_scale(read_counts):
    dataset, counts = read_counts(make_counts()), make_counts()
    absent = counts.columns[::2]
    as_zero = encode_counts(dataset, counts.drop(columns=absent), absent_features="zero", allow_unfamiliar=True)
    zeros = encode_counts(dataset, counts.assign(**dict.fromkeys(absent, 0)), allow_unfamiliar=True)
    np.testing.assert_allclose(as_zero.values, zeros.values)
    as_missing = encode_counts(dataset, counts.drop(columns=absent), absent_features="missing")
    assert np.isnan(as_missing.values[:, ::2]).all()
    assert abs(np.mean((as_missing.values - dataset.values)[:, 1::2])) < 0.05


def test_sample_without_reads_lacks_the_view(read_counts):
    counts = make_counts()
    counts.iloc[0] = 0
    dataset = read_counts(counts)
    assert dataset.ids[0] == "S1" and "no reads in 1 sample" in " ".join(dataset.notes["warnings"])
    assert encode_counts(dataset, counts[:2]).empty_mask.tolist() == [True, False]
