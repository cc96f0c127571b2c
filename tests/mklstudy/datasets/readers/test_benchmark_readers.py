"""The readers of the multi-view and survival layouts, on files whose views are shuffled or lack samples."""

import gzip
import io
import json
import zipfile
from pkgutil import resolve_name

import numpy as np
import pandas as pd
import pytest
import rdata
from numpy import nan
from scipy.io import savemat

from mklstudy.datasets.catalog import READERS
from mklstudy.datasets.readers import r_files
from mklstudy.errors import InputError

METADATA = "Sample\tSubject\tStudy.Group\tFamily\tUrea\n01\tp\tUC\tf\t9\n02\tq\tNormal\tg\t4\n03\tr\tCD\tf\t8\n"
GENERA = "Sample\tf__A;g__\tf__B;g__\tf__B;g__NA\n03\t0.5\t0.5\t0\n01\t0.25\t0.75\t0\n02\t0\t0\t1\n99\t1\t0\t0\n"
METABOLITES = 'Sample\t"1,2-diol"\r\n02\tNA\r\n01\t7\r\n'
PORPOISE_HEADER = "case_id,slide_id,age,is_female,survival_months,censorship,train,A_rnaseq,B_1_rnaseq,A_mut\n"


@pytest.fixture
def read(tmp_path):
    """Return a function that writes each content, a text, bytes or a function of the path, and runs a reader."""

    def write_and_read(reader, *contents, **options):
        paths = [tmp_path / f"file{number}" for number in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            if callable(content):
                content(path)
            else:
                path.write_bytes(content.encode() if isinstance(content, str) else content)
        return resolve_name(READERS[reader])(paths, **options)

    return write_and_read


def encode_zip(members):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return stream.getvalue()


def encode_npz(arrays):
    np.savez(stream := io.BytesIO(), **arrays)
    return stream.getvalue()


def encode_mat(**variables):
    savemat(stream := io.BytesIO(), variables)
    return stream.getvalue()


def make_r_writer(columns, index=None):
    frame = pd.DataFrame(columns, index and pd.Index(index, object))
    frame = frame.astype({name: object for name in frame if frame[name].dtype.kind not in "biuf"})
    return lambda path: rdata.write_rda(path, {"table": frame})


def assert_columns(dataset, expected):
    assert dataset.columns == list(expected)
    np.testing.assert_array_equal(dataset.values.T, list(expected.values()))
    for view, indices in dataset.views.items():
        assert indices == [index for index, name in enumerate(expected) if name.startswith(view)]


def get_labels(dataset):
    return [dataset.classes[index] for index in dataset.labels]


def test_microbiome_joins_by_sample_and_keeps_sample_without_view(read):
    dataset = read("microbiome", METADATA, GENERA, encode_zip({"mtb.tsv": METABOLITES}))
    genera = {"genera.g__": [0.25, 0, 0.5], "genera.g___2": [0.75, 0, 0.5], "genera.g__NA": [0, 1, 0]}
    assert_columns(dataset, genera | {"metabolites.1,2-diol": [7, nan, nan]})
    assert (get_labels(dataset), dataset.groups) == (["UC", "Normal", "CD"], None)


def test_microbiome_merges_classes_and_reads_groups(read):
    classes = {"normal": ["Normal"], "IBD": ["CD", "UC"]}
    dataset = read("microbiome", METADATA, GENERA, METABOLITES, classes=classes, group="Family")
    assert (dataset.classes, dataset.labels.tolist(), dataset.groups.tolist()) == (list(classes), [1, 0, 1], [0, 1, 0])


def test_radmlbench_splits_by_prefix_and_filters_image_type(read):
    table = gzip.compress(b"T1_original_a,T1_wavelet_a,T1c_original_a,ID,Target\n1,2,3,x,1\n4,5,6,y,0\n")
    dataset = read("radmlbench", table)
    assert (dataset.views, dataset.labels.tolist()) == ({"T1": [0, 1], "T1c": [2]}, [1, 0])
    assert read("radmlbench", table, image_type="original").values.tolist() == [[1, 3], [4, 6]]


def test_porpoise_keeps_one_row_per_patient_and_inverts_censorship(read):
    rows = "b,s1,60,1,12.5,0,1,0.5,2,1\nb,s2,60,1,12.5,0,1,0.5,2,1\na,s3,,0,30,1,1,-1,3,0\n"
    dataset = read("porpoise", encode_zip({"./cohort.csv.zip": PORPOISE_HEADER + rows}))
    clinical = {"clinical.age": [60, nan], "clinical.is_female": [1, 0]}
    assert_columns(dataset, clinical | {"rnaseq.A": [0.5, -1], "rnaseq.B_1": [2, 3], "mut.A": [1, 0]})
    assert (dataset.task.name, dataset.labels.tolist()) == ("survival", [[1, 12.5], [0, 30]])


def test_htad_groups_consecutive_rows(read):
    dataset = read("htad", "class,v1_a,v2_a\nmop,1,2\neat,3,4\nmop,5,6\n", group_sizes=[2, 1])
    assert_columns(dataset, {"audio.v1_a": [1, 3, 5], "accelerometer.v2_a": [2, 4, 6]})
    assert (get_labels(dataset), dataset.groups.tolist()) == (["mop", "eat", "mop"], [0, 0, 1])


def test_adbench_slices_views(read):
    arrays = encode_npz({"X": np.arange(8.0).reshape(2, 4), "y": [1, 0]})
    dataset = read("adbench", arrays, view_ranges={"url": [1, 3], "alt": [3, 4]}, class_names=["nonad", "ad"])
    assert_columns(dataset, {"url_1": [1, 5], "url_2": [2, 6], "alt_1": [3, 7]})
    assert get_labels(dataset) == ["ad", "nonad"]
    assert read("adbench", arrays).values.shape == (2, 4)


def test_matlab_files_reads_one_view_from_each_file(read):
    files = encode_mat(A=[[1, 2], [3, 4], [1, 2]]), encode_mat(B=[[5], [6], [5]]), encode_mat(y=[[10], [2], [10]])
    dataset = read("matlab_files", *files, view_names=["spectrum", "lidar"], drop_duplicates=True)
    assert_columns(dataset, {"spectrum_1": [1, 3], "spectrum_2": [2, 4], "lidar_1": [5, 6]})
    assert get_labels(dataset) == ["10", "2"]


def test_surgical_infection_reads_archive_members(read):
    members = {
        "Biobank SSI/CyTOF.csv": "sampleID,c\nb,2\na,1\n",
        "Biobank SSI/Proteomics.csv": "sampleID,p\nb,3\n",
        "Biobank SSI/outcome.csv": "sampleID,model1b\na,1\nb,0\n",
    }
    dataset = read("surgical_infection", encode_zip(members))
    assert_columns(dataset, {"cytof.c": [1, 2], "proteins.p": [nan, 3]})
    assert get_labels(dataset) == ["infection", "no infection"]


def test_scgem_matches_rows_by_order(read):
    dataset = read("scgem", "1 2\n3 4\n", "0\n1\n", "2.0e+00\n1.0e+00\n")
    assert_columns(dataset, {"expression.1": [1, 3], "expression.2": [2, 4], "methylation.1": [0, 1]})
    assert get_labels(dataset) == ["2", "1"]


def test_twitch_builds_indicators_and_symmetric_links(read):
    users = "days,mature,views,partner,new_id\n10,True,100,False,2\n20,False,200,True,0\n30,False,300,False,1\n"
    dataset = read("twitch", users, json.dumps({"0": [10, 9, 9], "1": [], "2": [9]}), "from,to\n0,2\n")
    indicators = {"attributes.9": [1, 1, 0], "attributes.10": [0, 1, 0], "links.0": [1, 0, 0], "links.2": [0, 1, 0]}
    account = {"account.days": [10, 20, 30], "account.views": [100, 200, 300], "account.partner": [0, 1, 0]}
    assert_columns(dataset, indicators | account)
    assert dataset.labels.tolist() == [1, 0, 0]


def make_hancock_files():
    targets = "patient_id,recurrence,days_to_recurrence,survival_status,days_to_last_information\n"
    targets += "001,yes,1095,deceased,1200\n002,yes,1096,living,2000\n003,no,,deceased,1095\n004,no,,living,1096\n"
    pathology = "patient_id,pT_stage\n001,7\n002,2\n003,\n004,2\n"
    tables = ["patient_id,age\n004,54\n001,51\n", pathology, *["patient_id,x\n001,1\n"] * 3]
    return [targets, *tables, *[encode_npz({"004": [4.0], "001": [1.0]})] * 2]


def test_hancock_recurrence_drops_late_recurrence_and_short_follow_up(read):
    dataset = read("hancock_recurrence", *make_hancock_files())
    expected = {"clinical.age": [51, 54], "pathology.pT_stage": [1, 0]}
    expected |= {f"{view}.x": [1, nan] for view in ("blood", "icd", "cell_density")}
    assert_columns(dataset, expected | {"image_HE.1": [1, 4], "image_CD8.1": [1, 4]})
    assert get_labels(dataset) == ["recurrence", "no recurrence"]


def test_hancock_survival_keeps_all_patients_and_stage_as_category(read):
    dataset = read("hancock_survival", *make_hancock_files())
    assert dataset.labels.tolist() == [[1, 1200], [0, 2000], [1, 1095], [0, 1096]]
    assert dataset.categories == {"pathology.pT_stage": ["2", "7"]}
    np.testing.assert_array_equal(dataset.values[:, 1], [1, 0, nan, 0])


def test_franzosa_pools_cohorts_on_shared_columns(read):
    tables = [
        {"X": ["a", "b"], "diseaseCat": ["UC", "CD"]},
        {"X": ["b", "a"], "only_here": [9.0, 9.0], "shared": [2.0, 1.0]},
        {"X": ["a", "b"], "m": [4.0, 5.0]},
        {"X": ["c"], "diseaseCat": ["Control"]},
        {"X": ["c"], "shared": [3.0]},
        {"X": ["c"], "m": [6.0]},
    ]
    dataset = read("franzosa", *map(make_r_writer, tables))
    assert_columns(dataset, {"species.shared": [1, 2, 3], "metabolites.m": [4, 5, 6]})
    assert get_labels(dataset) == ["UC", "CD", "Control"]


def test_qmdiab_splits_by_fluid_and_excludes_label(read):
    metabolites = make_r_writer({"P::a": [1.0, 2.0], "U::a": [3.0, 4.0]}, ["id9", "id1"])
    phenotypes = make_r_writer({"AGE": [30.0, 40.0], "GENDER": [0.0, 1.0], "BMI": [20.0, 25.0], "T2D": [1.0, 0.0]})
    dataset = read("qmdiab", metabolites, phenotypes)
    clinical = {"clinical.AGE": [30, 40], "clinical.GENDER": [0, 1], "clinical.BMI": [20, 25]}
    assert_columns(dataset, {"plasma.a": [1, 2], "urine.a": [3, 4]} | clinical)
    assert get_labels(dataset) == ["diabetes", "control"]


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_cll_removes_label_from_mutations_and_accepts_r_missing_values(read):
    def make_matrix(**rows):
        return pd.DataFrame(list(rows.values()), pd.Index(list(rows), object), ["p", "q", "unlabelled"], float)

    matrices = {name: make_matrix(x=[1, 2, 3]) for name in ("Drugs", "mRNA", "Methylation")}
    matrices["Mutations"] = make_matrix(IGHV=[1, 0, nan], TP53=[0, rdata.missing.R_FLOAT_NA, 1])
    dataset = read("cll", lambda path: rdata.write_rda(path, {"CLL_data": matrices}))
    expected = {f"{view}.x": [1, 2] for view in ("drugs", "mrna", "methylation")}
    assert_columns(dataset, expected | {"mutations.TP53": [0, nan]})
    assert get_labels(dataset) == ["mutated", "unmutated"]
    assert np.isnan(np.log1p(dataset.values[1, -1]))


def test_aml_uses_only_baseline_columns_and_marks_mutated_genes(read):
    baseline = {column: [1.0, 2.0] for columns in r_files._AML_VIEWS.values() for column in columns}
    outcomes = {"Status": [1, 0], "OS": [100, 200], "Recurrence_date": [50.0, nan]}
    patients = make_r_writer(baseline | outcomes | {"PDID": ["p", "q"], "TypeAML": ["tAML", "AML"]})
    dataset = read("aml", patients, "SAMPLE_NAME\tGENE\rq\tTP53\rq\tTP53\r")
    assert {name.partition(".")[2] for name in dataset.columns} == {*baseline, "TP53"}
    assert (dataset.values[:, -1].tolist(), dataset.labels.tolist()) == ([0, 1], [[1, 100], [0, 200]])
    assert dataset.categories == {"clinical.TypeAML": ["AML", "tAML"]}


@pytest.mark.parametrize(
    ("reader", "contents", "message"),
    [
        ("microbiome", [METADATA.replace("Subject", "Person"), GENERA, METABOLITES], "file0.*no column 'Subject'"),
        ("microbiome", [METADATA, GENERA, "Sample\tm\n01\t1\t2\n"], "file2.*'01' has 2 values instead of 1"),
        ("microbiome", [METADATA, GENERA, "Sample\tm\n01\thigh\n"], "file2.*high"),
        ("microbiome", [METADATA, GENERA, "Sample\tm\n01\tInf\n"], "'metabolites' contains an infinite"),
        ("microbiome", [METADATA, GENERA, "Sample\tm\n01\t1\n01\t2\n"], "'01' occurs more than once in view"),
        ("microbiome", [METADATA, GENERA, "Sample\tm\n1\t1\n"], "No labelled sample occurs in view 'metabolites'"),
        ("microbiome", [METADATA, "", METABOLITES], "file1.*first column"),
        ("radmlbench", ["T1_a,ID,Target\n1,x,2\n"], "label 2 is not one of 0, 1"),
        ("radmlbench", ["T1_a,ID,Target\nhigh,x,1\n"], "'a' of view 'T1' is not numeric"),
        ("porpoise", [PORPOISE_HEADER + "a,s,60,1,12,2,1,0,0,0\n"], "'censorship' must be 0 or 1"),
        ("porpoise", [encode_zip({"a": "", "b": ""})], "file0.*2 files instead of one"),
        ("htad", ["class,v1_a\nmop,1\n"], "'accelerometer' has no columns"),
        ("adbench", [encode_npz({"X": np.eye(2)})], "file0.*a vector y"),
        ("surgical_infection", [encode_zip({"a": ""})], "CyTOF.csv in .*no such file"),
        ("scgem", ["1\n2\n", "1\n", "1\n2\n"], "2 rows, but .*file1 has 1"),
        ("matlab_files", [encode_mat(A=1, B=2), encode_mat(y=1)], "file0.*2 variables"),
        ("cll", ["<html>"], "Cannot read .*file0"),
        ("cll", [make_r_writer({"x": [1.0]})], "file0.*not a list of the matrices"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_reader_rejects_invalid_file(read, reader, contents, message):
    with pytest.raises(InputError, match=message):
        read(reader, *contents)
