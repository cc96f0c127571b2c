"""View files yield the same dataset as one merged table, or an error that names the cause."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from mklstudy.config.custom import CustomDataset
from mklstudy.datasets.storage import load_dataset, save_dataset
from mklstudy.errors import InputError
from mklstudy.user_data.custom_dataset import read_custom_dataset
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table

N_ROWS = 20
RNG = np.random.default_rng(0)
IDS = [f"{row:03}-a" for row in range(N_ROWS)]
CLINIC = pd.DataFrame({"patient": IDS, "age": RNG.normal(50, 9, N_ROWS), "y": ["ill", "well"] * (N_ROWS // 2)})
RNA = pd.DataFrame(RNG.normal(size=(N_ROWS, 4)), IDS, ["TP53", "ID1", "C1orf1", "7SK"])
BETA = pd.DataFrame(RNG.random((N_ROWS, 3)), IDS).add_prefix("cg")


def read_with_views(directory, clinic=CLINIC, options=(), **views):
    clinic.to_csv(directory / "clinic.csv", index=False)
    for name, view in views.items():
        (directory / f"{name}.csv").write_text(view if isinstance(view, str) else view.to_csv())
    files = {name: directory / f"{name}.csv" for name in views}
    return read_table(directory / "clinic.csv", target="y", id="patient", view_files=files, **dict(options))


def test_view_files_equal_merged_table_and_round_trip(tmp_path):
    CLINIC.to_excel(tmp_path / "clinic.xlsx", index=False)
    RNA.sample(frac=1, random_state=0).T.to_csv(tmp_path / "rna.tsv.gz", sep="\t")
    BETA[::-1].to_parquet(tmp_path / "beta.parquet")
    CLINIC.join(RNA, on="patient").join(BETA, on="patient").to_csv(tmp_path / "merged.csv", index=False)
    files = {"rna": "rna.tsv.gz", "beta": "beta.parquet"}
    custom = CustomDataset(path="clinic.xlsx", target="y", id="patient", view_files=files, metric="auroc")
    joined = read_custom_dataset([tmp_path / name for name in custom.get_input_paths()], **custom.get_reader_options())
    merged = read_table(tmp_path / "merged.csv", target="y", id="patient", views={"rna": list(RNA), "beta": ["cg*"]})
    np.testing.assert_allclose(joined.values, merged.values, rtol=1e-14)
    assert (joined.columns, joined.views) == (merged.columns, merged.views)
    assert "View 'rna': 20 of 20 samples." in joined.notes["said"]

    save_dataset(joined.take(np.array([3, 0])), tmp_path / "data.npz", {"notes": joined.notes})
    stored = load_dataset(tmp_path / "data.npz")
    assert (stored.ids.tolist(), stored.schema) == ([IDS[3], IDS[0]], joined.schema)
    paths = {name: tmp_path / file for name, file in files.items()}
    for schema in (stored.schema, merged.schema):
        np.testing.assert_allclose(read_new_samples(CLINIC, schema, view_files=paths).values, joined.values)
        np.testing.assert_allclose(read_new_samples(tmp_path / "merged.csv", schema).values, joined.values)


def test_load_dataset_opens_format_1(tmp_path):
    names = {"columns": ["x"], "classes": ["a", "b"], "categories": {}, "views": {}, "image_shape": None}
    np.savez(
        tmp_path / "old.npz", values=[[1], [2]], labels=[0, 1], names=np.frombuffer(json.dumps(names).encode(), "u1")
    )
    dataset = load_dataset(tmp_path / "old.npz")
    assert (dataset.columns, dataset.schema, dataset.ids) == (["x"], {}, None)


@pytest.mark.slow
@settings(derandomize=True, max_examples=25, deadline=None, database=None)
@given(
    order=st.permutations(range(N_ROWS)),
    n_missing=st.integers(0, 8),
    transposed=st.booleans(),
    transform_id=st.sampled_from([str, str.upper, lambda text: "X" + text.replace("-", ".")]),
    r_style=st.booleans(),
)
def test_view_file_joins_in_any_order_orientation_and_spelling(
    tmp_path_factory, order, n_missing, transposed, transform_id, r_style
):
    present = RNA.iloc[order[n_missing:]]
    view = pd.concat([present, RNA[:1].set_axis(["unmatched"])]).rename(index=transform_id)
    text = (view.T if transposed else view).to_csv(sep="\t", index_label=False if r_style else None)
    dataset = read_with_views(tmp_path_factory.mktemp("views"), rna=text)
    np.testing.assert_array_equal(dataset.values[:, 1:], present.reindex(IDS))
    messages = " ".join(dataset.notes["said"])
    assert f"{N_ROWS - n_missing} of {N_ROWS} samples" in messages
    assert f"1 sample left out, with no usable row in the table: '{transform_id('unmatched')}'" in messages


def test_ids_without_leading_zeros_join_and_row_counter_is_skipped(tmp_path):
    clinic = CLINIC.assign(patient=[f"{row:03}" for row in range(N_ROWS)])
    view = RNA.set_axis(range(N_ROWS)).rename_axis("sample")[::-1].reset_index()
    dataset = read_with_views(tmp_path, clinic, rna=view)
    np.testing.assert_array_equal(dataset.values[:, 1:], RNA)
    assert dataset.ids[7] == "007"


@pytest.mark.parametrize(
    "text",
    [
        "# Made by a tool\n" + RNA.T.to_csv(sep="\t", index_label="#OTU ID"),
        '!Series_title\t"A trial"\n!Sample_source\t'
        + "\t".join(["blood"] * N_ROWS)
        + "\n"
        + RNA.T.to_csv(sep="\t", index_label="ID_REF")
        + "!series_matrix_table_end\n",
        RNA.T.assign(biotype="coding").rename_axis("gene").reset_index().to_csv(),
        RNA.assign(y=CLINIC.y.to_numpy()).to_csv(),
        RNA.T.to_csv(index_label=False),
        RNA.assign(__no_feature=RNG.random(N_ROWS), N_unmapped=RNG.random(N_ROWS)).T.to_csv(),
        "Panel,heart,heart,heart,heart\n" + RNA.to_csv(index_label="Assay").replace("\n", "\nCode,a,b,c,d\n\n", 1),
    ],
    ids=["biom", "GEO", "annotated", "with the target", "R unquoted", "read totals", "stacked header"],
)
def test_view_file_reads_common_export_formats(tmp_path, text):
    dataset = read_with_views(tmp_path, rna=text)
    assert dataset.columns == ["age", *RNA]
    np.testing.assert_array_equal(dataset.values[:, 1:], RNA)


def test_single_column_view_keeps_first_sample(tmp_path):
    np.testing.assert_array_equal(read_with_views(tmp_path, rna=RNA[["TP53"]]).values[:, 1], RNA.TP53)


def test_view_selects_sheet_with_its_name(tmp_path):
    with pd.ExcelWriter(workbook_path := tmp_path / "all.xlsx") as writer:
        for name, frame in {"clinic": CLINIC.set_index("patient"), "RNA": RNA.T, "beta": BETA}.items():
            frame.to_excel(writer, sheet_name=name)
    dataset = read_table(workbook_path, target="y", id="patient", view_files={"rna": workbook_path})
    np.testing.assert_allclose(dataset.values[:, 1:], RNA)
    with pytest.raises(InputError, match="none has the view's name"):
        read_table(workbook_path, target="y", id="patient", view_files={"dna": workbook_path})


@pytest.mark.parametrize(
    ("view", "message"),
    [
        (pd.concat([RNA, RNA[:1]]), "Identifiers repeat: '000-a'"),
        (pd.concat([RNA, RNA[:1]]).T, "Identifiers repeat: '000-a'"),
        (RNA.rename(index={"007-a": "7-a"}), "nearly match.*'007-a' and '7-a'"),
        ((RNA > 0).rename(index={"007-a": "7-a"}).T, "nearly match.*'007-a' and '7-a'"),
        (RNA.rename(index={"007-a": "007_a", "008-a": "007.a"}), "nearly match.*'007-a'"),
        (RNA.rename(index="{}-01".format), "None of the identifiers '000-a'"),
        (RNA.set_axis([*IDS[:3], *(f"s{row}" for row in range(17))]), "Only 3 of its 20 samples"),
        (RNA.to_csv(header=False), "no header"),
        (RNA.melt(ignore_index=False, var_name="gene"), "long format, with one row per sample and 'gene'"),
        (RNA.astype(object).replace(RNA.iloc[2, 1], "low").T, "'ID1', line 3: 'low'"),
        (RNA.T.set_axis([""] * 4).rename_axis("gene"), "no column names the rows"),
        (pd.DataFrame(np.where(np.tri(N_ROWS), 1, np.nan), IDS, IDS), "no value for '000-a' and '001-a'"),
        (pd.DataFrame(np.tri(N_ROWS), IDS, IDS), "not a full, symmetric matrix"),
        (pd.DataFrame(np.ones((8, N_ROWS)), IDS[:8], IDS), "could be rows .8 match"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_view_errors_name_the_view_and_examples(tmp_path, view, message):
    with pytest.raises(InputError, match=rf"View 'rna' \(rna.csv\): .*{message}"):
        read_with_views(tmp_path, rna=view)


def test_conflicting_names_get_prefix_and_patterns_match_all_files(tmp_path):
    options = {"ignore": ["cnv.7SK", "C1*"]}
    dataset = read_with_views(tmp_path, options=options, rna=RNA, cnv=-RNA)
    assert dataset.columns == ["age", "rna.TP53", "rna.ID1", "rna.7SK", "cnv.TP53", "cnv.ID1"]
    samples = read_new_samples(CLINIC, dataset.schema, view_files={"cnv": tmp_path / "cnv.csv"})
    np.testing.assert_array_equal(samples.values[:, 4:], -RNA[["TP53", "ID1"]])
    assert np.isnan(samples.values[:, 1:4]).all()
    assert "View 'rna' is missing for every sample" in samples.messages[0]
    with pytest.raises(InputError, match="Did you mean 'rna'"):
        read_new_samples(CLINIC, dataset.schema, view_files={"rnas": tmp_path / "rna.csv"})


def test_sample_without_values_is_skipped(tmp_path):
    dataset = read_with_views(tmp_path, CLINIC.drop(columns="age"), rna=RNA[2:], beta=BETA[1:])
    assert dataset.ids.tolist() == IDS[1:]
    assert "Left out 1 row (line 2): no value in any view." in dataset.notes["said"]
    samples = read_new_samples(CLINIC[["patient"]][:3], dataset.schema, view_files={"rna": tmp_path / "rna.csv"})
    assert samples.empty_mask.tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("kind", "transform"), [("distance", lambda distance: distance), ("similarity", lambda distance: np.exp(-distance))]
)
def test_square_matrix_yields_distances_to_training_samples(tmp_path, kind, transform):
    distances = cdist(RNA, RNA)
    matrix = pd.DataFrame(transform(distances), IDS, IDS).sample(frac=1, random_state=0)
    dataset = read_with_views(tmp_path, CLINIC[:16], tree=matrix)
    assert dataset.pairwise == {"tree": kind}
    assert not any(name in entry["name"] for entry in dataset.notes["columns"] for name in IDS)
    training_indices = [IDS.index(name.removeprefix("tree.")) for name in dataset.columns[1:]]
    assert sorted(training_indices) == list(range(16))
    expected = distances[:, training_indices]
    expected[expected == 0] = np.sort(expected[:16], axis=1)[:, 1]
    np.testing.assert_allclose(dataset.values[:, 1:], transform(expected[:16]))

    block = matrix.loc[IDS[16:], IDS[:16]]
    for rows, new_matrix in [(slice(None), matrix), (slice(16, None), block), (slice(16, None), block.T)]:
        new_matrix.to_csv(tmp_path / "new.csv")
        values = read_new_samples(CLINIC[rows], dataset.schema, view_files={"tree": tmp_path / "new.csv"}).values
        np.testing.assert_allclose(values[:, 1:], transform(expected[rows]))


def test_subject_column_in_view_file_is_rejected(tmp_path):
    view = RNA.assign(donor=[f"d{row // 2}" for row in range(N_ROWS)])
    with pytest.raises(InputError, match=r"'donor' looks like a subject.*view 'rna'.*--groups donor"):
        read_with_views(tmp_path, rna=view)
    assert read_with_views(tmp_path, options={"independent": True}, rna=view).columns == ["age", *RNA]


def test_large_integer_measurements_are_not_identifiers(tmp_path):
    areas = pd.DataFrame(np.random.default_rng(1).integers(10**8, 10**9, (N_ROWS, 6)), IDS).add_prefix("peak")
    np.testing.assert_array_equal(read_with_views(tmp_path, lipids=areas).values[:, 1:], areas)


def test_data_frame_index_names_samples_or_features(tmp_path):
    schema = read_with_views(tmp_path, rna=RNA).schema
    for frame in (RNA[::-1], RNA.T):
        np.testing.assert_array_equal(read_new_samples(CLINIC, schema, view_files={"rna": frame}).values[:, 1:], RNA)


def test_view_file_encoding_warning_is_in_notes(tmp_path):
    CLINIC.to_csv(tmp_path / "clinic.csv", index=False)
    RNA.add_suffix(" décédé").T.to_csv(tmp_path / "rna.csv", encoding="cp1252")
    dataset = read_table(tmp_path / "clinic.csv", target="y", id="patient", view_files={"rna": tmp_path / "rna.csv"})
    assert re.match("View 'rna': The file is not Unicode.*'TP53 décédé'", dataset.notes["warnings"][0])


def find_suggested_pattern(directory, **arguments):
    with pytest.raises(InputError, match=r"--id-pattern .* would join") as error_info:
        read_with_views(directory, **arguments)
    return shlex.split(re.search("--id-pattern (.*) would join", str(error_info.value))[1])[0]


@pytest.mark.parametrize(
    "template",
    [
        "{id}-01A",
        "{id}-01A-{row}1R-A{row}-07",
        "/data/run{row}/{id}.sorted.bam",
        "C:\\raw\\{id}_S{row}.d",
        "Area: {id}",
    ],
)
@pytest.mark.parametrize("transposed", [False, True])
def test_suggested_id_pattern_joins_and_is_stored(tmp_path, template, transposed):
    view = RNA.set_axis([template.format(id=text, row=row) for row, text in enumerate(IDS)])[::-1]
    view = view.T if transposed else view
    options = {"id_pattern": find_suggested_pattern(tmp_path, rna=view)}
    dataset = read_with_views(tmp_path, options=options, rna=view, beta=BETA)
    np.testing.assert_array_equal(dataset.values[:, 1:], np.c_[RNA, BETA])
    samples = read_new_samples(CLINIC[:2], dataset.schema, view_files={"rna": tmp_path / "rna.csv"})
    np.testing.assert_array_equal(samples.values[:, 1:5], RNA[:2])


def test_suggested_id_pattern_selects_one_sample_per_identifier(tmp_path):
    proteins = pd.concat([(2 * RNA.T).add_prefix("Intensity "), RNA.T.add_prefix("LFQ intensity ")], axis=1)
    tissues = pd.concat([(2 * BETA[:5].T).add_suffix("-11A"), BETA.T.add_suffix("-01A")], axis=1)
    options = {"id_pattern": find_suggested_pattern(tmp_path, rna=proteins)}
    options = {"id_pattern": find_suggested_pattern(tmp_path, options=options, rna=proteins, beta=tissues)}
    dataset = read_with_views(tmp_path, options=options, rna=proteins, beta=tissues)
    np.testing.assert_array_equal(dataset.values[:, 1:], np.c_[RNA, BETA])


@pytest.mark.parametrize(("pattern", "message"), [("(", "not a valid regular"), ("-01", "needs a capture group")])
def test_invalid_id_pattern_is_rejected(tmp_path, pattern, message):
    with pytest.raises(InputError, match=message):
        read_with_views(tmp_path, options={"id_pattern": pattern}, rna=RNA)


def test_repeated_feature_names_are_numbered(tmp_path):
    view = RNA.T.set_axis(pd.MultiIndex.from_arrays([["A", "B", "A", ""], [7, 5, 9, 3]], names=["symbol", "entrez_id"]))
    dataset = read_with_views(tmp_path, rna=view)
    assert dataset.columns == ["age", "A", "B", "A.1", "3"]
    assert re.search("'symbol' names the features.*numbered name: 'A.1'", " ".join(dataset.notes["said"]))
    samples = read_new_samples(CLINIC, dataset.schema, view_files={"rna": tmp_path / "rna.csv"})
    np.testing.assert_array_equal(samples.values[:, 1:], RNA)
    assert read_with_views(tmp_path, options={"ignore": ["A"]}, rna=view).columns == ["age", "B", "3"]


def test_feature_named_like_identifier_is_kept(tmp_path):
    counts = pd.DataFrame(np.random.default_rng(2).integers(40, 70, (N_ROWS, 2)), IDS, ["NR", "KEY"])
    np.testing.assert_array_equal(read_with_views(tmp_path, rna=counts.T).values[:, 1:], counts)


@pytest.mark.parametrize(("policy", "value"), [("zero", 0), ("missing", np.nan)])
def test_absent_features_require_option_and_mangled_names_match(tmp_path, policy, value):
    taxa = (RNA + 100).set_axis(["[Eu] rectale", "7SK", "a-b", "rare"], axis=1)
    schema = read_with_views(tmp_path, rna=taxa.T).schema
    view_files = {"rna": taxa.iloc[1:, :3].set_axis(["X.Eu..rectale", "X7SK", "a.b"], axis=1)}
    with pytest.raises(InputError, match=r"lacks 1 of 4 features: 'rare'.*--absent-features zero"):
        read_new_samples(CLINIC, schema, view_files=view_files)
    samples = read_new_samples(CLINIC, schema, view_files=view_files, absent_features=policy)
    np.testing.assert_array_equal(samples.values[:, 1:], taxa.assign(rare=value)[1:].reindex(IDS))
    with pytest.raises(InputError, match="lacks 4 of 4 features"):
        read_new_samples(CLINIC, schema, view_files={"rna": BETA}, absent_features=policy)


def test_view_skips_sheet_without_sample_ids(tmp_path):
    with pd.ExcelWriter(workbook_path := tmp_path / "rna.xlsx") as writer:
        pd.DataFrame({"Unit": ["log counts"]}).to_excel(writer, sheet_name="Read me")
        RNA.T.to_excel(writer, sheet_name="Table S2")
    CLINIC.to_csv(tmp_path / "clinic.csv", index=False)
    dataset = read_table(tmp_path / "clinic.csv", target="y", id="patient", view_files={"rna": workbook_path})
    np.testing.assert_allclose(dataset.values[:, 1:], RNA)
