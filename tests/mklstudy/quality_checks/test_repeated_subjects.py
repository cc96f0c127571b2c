"""Subject columns are detected; ordinary categorical and numeric columns are not."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from mklstudy.errors import InputError
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table


def make_visits(n_subjects, subject_effect=0.0, label_per_subject=True, seed=0):
    """Return shuffled rows, 2 to 9 for each subject, and each row's subject."""
    rng = np.random.default_rng(seed)
    subject_indices = rng.permutation(np.repeat(np.arange(n_subjects), rng.integers(2, 10, n_subjects)))
    values = subject_effect * rng.normal(size=(n_subjects, 5))[subject_indices] + rng.normal(
        size=(len(subject_indices), 5)
    )
    labels = (
        rng.permutation(n_subjects)[subject_indices] % 2
        if label_per_subject
        else rng.integers(2, size=len(subject_indices))
    )
    return pd.DataFrame(values).add_prefix("x").assign(y=labels), subject_indices


def read_frame(tmp_path, frame, **options):
    frame.to_csv(tmp_path / "table.csv", index=False)
    return read_table(tmp_path / "table.csv", target="y", **options)


@pytest.mark.parametrize(
    ("name", "template", "n_subjects", "subject_effect", "label_per_subject"),
    [
        ("tank", "t{}", 20, 0, True),
        ("tank", "t{}", 300, 0, True),
        ("tank", "t{}", 8, 0, True),
        ("tank", "{}", 30, 0, True),
        ("voice", "v{}", 15, 2, False),
        ("patient_id", "{}", 20, 0, False),
        ("Donor", "d{}", 7, 0, False),
    ],
)
def test_subject_column_is_detected_under_any_name(
    tmp_path, name, template, n_subjects, subject_effect, label_per_subject
):
    frame, subject_indices = make_visits(n_subjects, subject_effect, label_per_subject)
    frame[name] = [template.format(index) for index in subject_indices]
    with pytest.raises(InputError, match=f"'{name}' looks like a subject.*--groups {name}.*--independent"):
        read_frame(tmp_path, frame)
    assert read_frame(tmp_path, frame, independent=True).groups is None
    if n_subjects >= 10:
        np.testing.assert_array_equal(
            pd.factorize(read_frame(tmp_path, frame, groups=name).groups)[0], pd.factorize(subject_indices)[0]
        )


def test_ignored_subject_column_is_still_detected(tmp_path):
    frame, subject_indices = make_visits(20, subject_effect=2)
    frame["tank"] = [f"t{index}" for index in subject_indices]
    with pytest.raises(InputError, match="looks like a subject"):
        read_frame(tmp_path, frame, ignore=["tank"])
    assert "tank" in read_frame(tmp_path, frame, categorical=["tank"]).categories


@pytest.mark.parametrize("seed", range(5))
def test_categories_measurements_and_duplicates_are_not_subjects(tmp_path, seed):
    rng, n_rows = np.random.default_rng(seed), 400
    job, score = rng.integers(14, size=n_rows), rng.integers(40, size=n_rows)
    frame = (
        pd.DataFrame(rng.normal(size=(n_rows, 4)))
        .add_prefix("x")
        .assign(job=[f"j{index}" for index in job], score=score)
    )
    frame["town"] = [f"t{index}" for index in rng.integers(150, size=n_rows)]
    noisy_job_target = frame.assign(y=(job % 2) ^ (rng.random(n_rows) < 0.1))
    exact_score_target = frame.assign(y=score >= 20)
    for table in (noisy_job_target, exact_score_target, pd.concat([noisy_job_target[:40]] * 4)):
        assert {"job", "score"} <= set(read_frame(tmp_path, table).columns)


@pytest.mark.parametrize("template", ["P{}_v{}", "TCGA-AB-{}-{}A", "m{}r{}"])
def test_subject_in_identifier_suggests_group_pattern(tmp_path, template):
    frame, subject_indices = make_visits(20)
    frame["tag"] = [template.format(index, row) for row, index in enumerate(subject_indices)]
    with pytest.raises(InputError, match="looks like a subject") as error_info:
        read_frame(tmp_path, frame, id="tag")
    [pattern] = shlex.split(re.search("--group-pattern (.*) to keep", str(error_info.value))[1])
    dataset = read_frame(tmp_path, frame, id="tag", group_pattern=pattern)
    np.testing.assert_array_equal(pd.factorize(dataset.groups)[0], pd.factorize(subject_indices)[0])
    groups = read_new_samples(frame, dataset.schema, labelled=True).groups
    assert groups.tolist() == [dataset.group_names[code] for code in dataset.groups]
    with pytest.raises(InputError, match="does not match"):
        read_frame(tmp_path, frame, id="tag", group_pattern="(donor)")
    assert read_frame(tmp_path, frame.assign(y=np.arange(len(frame)) % 2), id="tag").groups is None


def test_repeated_identifier_requires_groups(tmp_path):
    frame, subject_indices = make_visits(20)
    frame["tag"] = subject_indices
    with pytest.raises(InputError, match=r"Identifiers repeat.*--groups tag"):
        read_frame(tmp_path, frame, id="tag")
    assert read_frame(tmp_path, frame, id="tag", groups="tag").ids.tolist() == list(map(str, subject_indices))
