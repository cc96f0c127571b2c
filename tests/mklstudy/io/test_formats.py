"""Variants of a file yield the same dataset as the clean file, or an error that names the cause."""

import bz2
import csv
import gzip
import json
import lzma
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyreadstat
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mklstudy.errors import InputError
from mklstudy.io import content as content_module
from mklstudy.io import limits
from mklstudy.io.schema import make_legacy_schema
from mklstudy.user_data.new_samples import read_new_samples
from mklstudy.user_data.reader import read_table

FRAME = pd.DataFrame(
    {
        "age": [31, 58, 44, 27, 65, 39] * 2,
        "größe": [1.5, -2.25, np.nan, 1234.5, 0.125, 7.0] * 2,
        "city": ["Málaga", "Zürich", "Paris, TX"] * 4,
        "outcome": ["yes", "no"] * 6,
    }
)
CLEAN = FRAME.to_csv(index=False, lineterminator="\n")
GERMAN = FRAME.to_csv(index=False, sep=";", decimal=",", lineterminator="\n")
HEADER, *DATA_LINES = CLEAN.splitlines()


def read_content(tmp_path, content, **options):
    path = tmp_path / "table.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_table(path, **{"target": "outcome"} | options)


def assert_clean(dataset):
    assert dataset.columns == ["age", "größe", "city"]
    assert dataset.categories == {"city": ["Málaga", "Paris, TX", "Zürich"]}
    assert dataset.classes == ["no", "yes"]
    np.testing.assert_array_equal(dataset.labels, [1, 0] * 6)
    np.testing.assert_array_equal(dataset.values, np.c_[FRAME["age"], FRAME["größe"], [0, 2, 1] * 4])
    json.dumps(dataset.notes, allow_nan=False)


VARIANTS = {
    "clean": CLEAN,
    "semicolons": GERMAN,
    "thousands points": GERMAN.replace("1234,5", "1.234,5"),
    "thousands spaces": GERMAN.replace("1234,5", "1\u00a0234,5"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "sep line": "sep=;\n" + GERMAN,
    "sep line over quotes": "sep=,\n" + CLEAN,
    "all quoted": FRAME.to_csv(index=False, sep=";", quoting=csv.QUOTE_ALL),
    "tabs": FRAME.to_csv(index=False, sep="\t"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "title": "Trial, as of March\n\n" + CLEAN,
    "title over semicolons": "Trial, as of March, 2020\nTarget;outcome\n" + GERMAN,
    "empty rows": CLEAN.replace("no\n", "no\n,,,\n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "stray spaces": GERMAN.replace(";", " ; ").replace("\n", "\u00a0\n"),
    "letter case": CLEAN.replace("yes", "Yes", 1).replace("Zürich", "ZÜRICH", 1),
    "a full stop": CLEAN.replace("yes", "yes.", 1).replace("Zürich", "Zürich.", 1),
    "footer": CLEAN + "Total,1,2,\n\nSource: the clinic\n",
    "repeated header": "\n".join([HEADER, *DATA_LINES[:6], HEADER, *DATA_LINES[6:]]),
    "saved index": FRAME.to_csv(),
    "comments like a header": "#Years,Height,Town,Outcome\n#NUMBER,NUMBER,STRING,STRING\n" + CLEAN,
    "types under the header": "\n".join([HEADER, "#types,numeric,categorical,categorical", *DATA_LINES]),
    "units": "\n".join([HEADER, "years,10^9/L,,", *DATA_LINES]),
    "R with tabs": FRAME.to_csv(sep="\t", index_label=False, na_rep="NA"),
    "R unquoted": FRAME.set_axis(range(1, 13)).to_csv(index_label=False),
    "R with spaces": FRAME.to_csv(sep=" ", index_label=False, quoting=csv.QUOTE_NONNUMERIC),
    "ARFF": "% a trial\n@RELATION t\n@attribute age integer\n@attribute 'größe' real\n@attribute city string\n"
    "@attribute outcome {yes, no}\n\n@data\n" + FRAME.to_csv(index=False, header=False, quotechar="'", na_rep="?"),
    **{module.__name__: module.compress(CLEAN.encode()) for module in (gzip, bz2, lzma)},
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    **{name: CLEAN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "cp1252")},
    **{
        f"missing {token}": FRAME.to_csv(index=False, na_rep=token)
        for token in ("NA", "n/a", "?", "-", "None", "#N/A", "[Not Available]")
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("content", VARIANTS.values(), ids=VARIANTS)
def test_file_variants_equal_clean_dataset(tmp_path, content):
    assert_clean(read_content(tmp_path, content))


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, "cp1252") for word in ("café", "größer", "µg", "°C", "Straße", "5 €", "città")),
        *((word, "utf-8") for word in ("東京", "décédé", "≥5", "β")),
        ("Москва", "cp1251"),
        ("~{ab~}", "ascii"),
    ],
)
def test_encoding_is_detected_from_few_non_ascii_characters(tmp_path, word, encoding):
    content = "x,outcome\n" + f"1.5,{word}\n2.5,other\n" * 5
    assert word in read_content(tmp_path, content.encode(encoding)).classes


@pytest.mark.parametrize(
    ("word", "encoding"), [("España", "cp1252"), ("žluťoučký", "cp1250"), ("陽性", "shift_jis"), ("guéri", "mac_roman")]
)
def test_detected_code_page_warns_and_can_be_overridden(tmp_path, word, encoding):
    content = ("x,outcome\n" + f"1.5,{word}\n2.5,other\n" * 5).encode(encoding)
    detected = read_content(tmp_path, content)
    [warning] = [line for line in detected.notes["warnings"] if "--encoding" in line]
    assert warning in detected.notes["said"]
    assert detected.notes["file"]["encoding"] in warning
    assert repr(word.encode(encoding).decode(detected.notes["file"]["encoding"])) in warning
    assert word in read_content(tmp_path, content, encoding=encoding).classes
    for invalid_encoding, message in [
        ("utf-8", "not valid utf-8"),
        ("klingon", "unknown encoding"),
        ("hex", "unknown encoding"),
    ]:
        with pytest.raises(InputError, match=message):
            read_content(tmp_path, content, encoding=invalid_encoding)


def test_zip_archive_must_contain_one_file(tmp_path):
    with zipfile.ZipFile(tmp_path / "table.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("export/table.csv", CLEAN)
    assert_clean(read_table(tmp_path / "table.zip", target="outcome"))
    with zipfile.ZipFile(tmp_path / "table.zip", "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(InputError, match="one file"):
        read_table(tmp_path / "table.zip", target="outcome")


def test_size_limit_counts_decompressed_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 5000)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_content(tmp_path, gzip.compress(CLEAN.encode() * 100))


def test_arff_nominal_numbers_are_categorical(tmp_path):
    content = "@relation t\n@attribute grade {1,2,3}\n@attribute outcome {a,b}\n@data\n" + "1,a\n2,b\n3,b\n" * 5
    assert read_content(tmp_path, content).categories == {"grade": ["1", "2", "3"]}


ARFF_HEADER = """@relation t
@attribute\tdose integer % in mg
@attribute seen date "yyyy-MM-dd"
@attribute kind{'it\\'s 5%',w}
@attribute outcome {yes,no}
@data
"""


def test_arff_reads_comments_escapes_and_mixed_quotes(tmp_path):
    rows = """1.5,2020-01-01,'it\\'s 5%',"yes" % checked\n% skipped\n\n?,2020-01-02,w,no % checked\n2,?,w,yes\n"""
    dataset = read_content(tmp_path, ARFF_HEADER + rows * 5)
    assert (dataset.classes, dataset.categories) == (["no", "yes"], {"kind": ["it's 5%", "w"]})
    np.testing.assert_array_equal(dataset.values[:3], [[1.5, 0], [np.nan, 1], [2, 1]])


@pytest.mark.parametrize("row", ["{}\t?\t'a b'\t{}", "{} ? 'a b' {}", "{} , ?,'a b',{}, {{2}}"])
def test_arff_reads_whitespace_separators_and_equal_weights(tmp_path, row):
    rows = [row.format(index / 2, ["no", "yes"][index % 2]) for index in range(10)]
    dataset = read_content(tmp_path, ARFF_HEADER + "\n".join(rows))
    assert (dataset.values[:, 0].tolist(), dataset.labels.tolist()) == ([index / 2 for index in range(10)], [0, 1] * 5)


@pytest.mark.parametrize(
    ("row", "message"),
    [("{0 1, 3 yes}", "sparse ARFF"), ("1,?,w", "4 comma-separated values"), ("1,?,w,yes,{2}", "instance weights")],
)
def test_arff_error_names_invalid_line(tmp_path, row, message):
    with pytest.raises(InputError, match=f"Line 9 .*{message}"):
        read_content(tmp_path, f"{ARFF_HEADER}1,?,w,no\n\n{row}\n")


@pytest.mark.parametrize("content", [CLEAN, GERMAN], ids=["quoted", "unquoted"])
def test_chunk_size_does_not_change_result(tmp_path, monkeypatch, content):
    for name in ("delimited.CHARACTERS_PER_CHUNK", "grid.CELLS_PER_CHUNK", "table.CELLS_PER_CHUNK"):
        monkeypatch.setattr(f"mklstudy.io.{name}", 7)
    assert_clean(read_content(tmp_path, content))


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ",")])
def test_wide_table_keeps_values_and_truncates_notes(tmp_path, separator, decimal):
    values = np.random.default_rng(0).normal(size=(10, 1500))
    frame = pd.DataFrame(values).add_prefix("k|p;g_").assign(outcome=["a", "b"] * 5)
    dataset = read_content(tmp_path, frame.to_csv(index=False, sep=separator, decimal=decimal))
    np.testing.assert_array_equal(dataset.values, values)
    assert dataset.notes["columns"][-1]["name"] == "(500 more)"
    assert dataset.notes["columns"][-1]["column_count"] == 500
    assert len(json.dumps(dataset.schema)) < 32 * 1500


def test_notes_describe_file_format(tmp_path):
    notes = read_content(tmp_path, "Trial\n" + GERMAN + "50;1;Zürich;\n").notes
    assert notes["file"] == {
        "format": "text",
        "encoding": "utf-8",
        "separator": ";",
        "decimal": ",",
        "header_line": 2,
    }
    assert notes["rows_read"] == 13
    assert notes["rows_left_out"] == [{"reason": "no target value", "count": 1, "lines": [15]}]
    assert [(column["read_as"], column["missing"]) for column in notes["columns"]] == [
        ("number", 0),
        ("number", 2),
        ("category", 0),
        ("target", 1),
    ]


def test_parquet_with_saved_index_is_read_unmodified(tmp_path):
    path = tmp_path / "it's a $table.parquet"
    FRAME.astype({"city": "category", "größe": "float32"}).set_axis(np.arange(12) ** 2).to_parquet(path)
    original_bytes = path.read_bytes()
    assert_clean(read_table(path, target=" Outcome"))
    assert path.read_bytes() == original_bytes


def test_workbook_selects_sheet_with_target(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as workbook:
        pd.DataFrame({"name": FRAME.columns, "means": list("abcd")}).to_excel(workbook, sheet_name="key", index=False)
        FRAME.to_excel(workbook, sheet_name="data", index=False, startrow=2, startcol=1)
    dataset = read_table(path, target="outcome")
    assert_clean(dataset)
    assert dataset.notes["file"]["sheet"] == "data"
    assert dataset.notes["file"]["header_line"] == 3


def test_two_sheets_with_target_require_sheet_option(tmp_path):
    path = tmp_path / "book.xlsx"
    with pd.ExcelWriter(path) as workbook:
        FRAME[:4].to_excel(workbook, sheet_name="pilot", index=False)
        FRAME.to_excel(workbook, sheet_name="main", index=False)
    with pytest.raises(InputError, match=r"'pilot', 'main'.*--sheet"):
        read_table(path, target="outcome")
    with pytest.raises(InputError, match="Did you mean 'main'"):
        read_table(path, target="outcome", sheet="mian")
    assert_clean(read_table(path, target="outcome", sheet="Main"))


def test_read_table_reads_opendocument(tmp_path):
    cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
    rows = "".join(
        f"<table:table-row>{''.join(map(cell.format, line.split(';')))}</table:table-row>"
        for line in GERMAN.splitlines()
    )
    with zipfile.ZipFile(tmp_path / "book.ods", "w") as workbook:
        workbook.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        workbook.writestr("META-INF/manifest.xml", "<manifest/>")
        workbook.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')
    assert_clean(read_table(tmp_path / "book.ods", target="outcome"))


def test_workbook_reads_merged_cells_and_numbers_as_text(tmp_path):
    workbook = openpyxl.Workbook()
    for row in [["x", "outcome"], [1.234, "a"], *[["2,5"]] * 4, [3, "b"], *[[4]] * 4]:
        workbook.active.append(row)
    workbook.active.merge_cells("B2:B6")
    workbook.active.merge_cells("B7:B11")
    workbook.save(tmp_path / "book.xlsx")
    dataset = read_table(tmp_path / "book.xlsx", target="outcome")
    assert dataset.values[:, 0].tolist() == [1.234, 2.5, 2.5, 2.5, 2.5, 3, 4, 4, 4, 4]
    assert dataset.labels.tolist() == [0] * 5 + [1] * 5


def test_ambiguous_number_text_in_workbook_requires_decimal_option(tmp_path):
    pd.DataFrame({"count": ["2.034", "987"] * 5, "outcome": ["a", "b"] * 5}).to_excel(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match=r"'2\.034' may have a decimal or a thousands separator"):
        read_table(tmp_path / "book.xlsx", target="outcome")
    assert read_table(tmp_path / "book.xlsx", target="outcome", decimal=",").values[:2, 0].tolist() == [2034, 987]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (HEADER, "no rows"),
        ("outcome\n" + "a\nb\n" * 5, "No usable column"),
        (CLEAN + "1,2,5,Zürich,no\n", "Line 14 .* has 5 cells"),
        (CLEAN + "1,2\n", "Line 14 .* has 2 cells"),
        (CLEAN.replace("Zürich,no", 'Zürich,"no', 1).replace('"Paris, TX"', "Paris"), "Line 3 opens a quote"),
        (CLEAN.replace("größe", "age"), "columns 1 .* and 2 .* Rename"),
        (CLEAN.replace("outcome", "outcomes"), "Did you mean 'outcomes'"),
        ("".join(f"{row}.5,2,outcome\n{row},3,other\n" for row in range(6)), "no header"),
        ("\n".join(DATA_LINES), "no header"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "damaged"),
        (b"PK\x03\x04 cut short", "damaged"),
        (b"$FL2@(#) cut short", "as SPSS"),
        ("name,x,outcome\n" + "".join(f"s{row},{row},5,yes\n" for row in range(6)), "has 4 cells"),
        (FRAME.T.to_csv(), "samples are columns"),
        ('!Series_title\t"A trial"\n' + FRAME.T.to_csv(sep="\t"), "GEO series matrix"),
        (b"PAR1 cut short", "damaged"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + bytes(range(256)), "not CSV"),
    ],
    ids=lambda value: repr(value)[-20:],
)
def test_invalid_files_raise_single_line_error(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as error_info:
        read_content(tmp_path, content)
    assert "\n" not in str(error_info.value)


def test_missing_file_is_reported(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv.*No such file"):
        read_table(tmp_path / "absent.csv", target="outcome")


@pytest.mark.parametrize("limit", ["MAX_BYTES", "MAX_ROWS", "MAX_COLUMNS", "MAX_CELLS"])
def test_table_over_size_limit_is_rejected(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 3)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_content(tmp_path, CLEAN)


@pytest.mark.slow
@pytest.mark.parametrize("compress", [gzip.compress, bytes])
def test_oversized_file_is_rejected_from_its_beginning(tmp_path, monkeypatch, compress):
    data = compress(np.random.default_rng(0).bytes(4_000_000).hex("\n", 50).encode())
    monkeypatch.setattr(content_module, "CHUNK_BYTES", 10_000)
    monkeypatch.setattr(content_module, "SAMPLE_BYTES", 3_000_000)
    monkeypatch.setattr(limits, "MAX_ROWS", 40_000)
    with pytest.raises(InputError, match=r"about [5-8]\d,\d+ rows"):  # Extrapolated: the file has 80,000.
        read_content(tmp_path, data)


def test_workbook_skips_stray_cells_and_rejects_scattered_cells(tmp_path):
    FRAME.to_excel(path := tmp_path / "book.xlsx", index=False)
    workbook = openpyxl.load_workbook(path)
    workbook.active["XFD1048576"] = workbook.active["XFA3"] = "stray"
    workbook.save(path)
    assert_clean(dataset := read_table(path, target="outcome"))
    assert "'XFA3', 'XFD1048576'" in dataset.notes["warnings"][0]
    for index in range(1, 100):
        workbook.active.cell(10_000 * index, 10 * index, 1)
    workbook.save(path)
    with pytest.raises(InputError, match="exceeds the limit"):
        read_table(path, target="outcome")


@pytest.mark.parametrize("write", [pyreadstat.write_sav, pyreadstat.write_dta])
def test_statistical_file_applies_complete_value_labels(tmp_path, write):
    frame = pd.DataFrame({"pain": [1, 2, 3, 5] * 3, "city": [1, 2, 3] * 4, "outcome": [1, 2] * 6})
    labels = {"pain": {1: "least"}, "city": {1: "Rome", 2: "Bern", 3: "Oslo"}, "outcome": {1: "yes", 2: "no"}}
    write(frame, tmp_path / "table", variable_value_labels=labels)
    dataset = read_table(tmp_path / "table", target="outcome")
    assert (dataset.categories, dataset.labels.tolist()) == ({"city": ["Bern", "Oslo", "Rome"]}, [1, 0] * 6)
    assert dataset.values[:3].tolist() == [[1, 2], [2, 0], [3, 1]]
    assert "pain: 1" in dataset.notes["warnings"][0]
    write(frame[:1], tmp_path / "new", variable_value_labels=labels)
    assert read_new_samples(tmp_path / "new", dataset.schema).values.tolist() == [[1, 2]]


def test_sas_transport_file_equals_clean_dataset(tmp_path):
    pyreadstat.write_xport(FRAME.rename(columns={"größe": "size"}), tmp_path / "table")
    dataset = read_table(tmp_path / "table", target="outcome")
    np.testing.assert_array_equal(dataset.values, read_content(tmp_path, CLEAN).values)


@pytest.mark.parametrize("n_rows", [1, 2, 3])
@pytest.mark.parametrize("delimiter", [";", "\t", "|"])
@pytest.mark.parametrize("names", [["a", "b"], ["mass, kg", "b"], ["a", "b", "c"]])
def test_delimiter_is_detected_in_few_rows(tmp_path, n_rows, delimiter, names):
    frame = pd.DataFrame(np.full((n_rows, len(names)), 1.5), columns=names)
    frame.to_csv(tmp_path / "new.csv", sep=delimiter, decimal=",", index=False)
    np.testing.assert_array_equal(read_new_samples(tmp_path / "new.csv", make_legacy_schema(names, {})).values, frame)


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    numbers=st.lists(st.floats(-1e9, 1e9), min_size=8, max_size=8),
    name=st.text("ab \"'<>$=&\\,;", max_size=8).map(lambda text: " ".join(f"={text}x".split())),
    dialect=st.sampled_from([(",", "."), (",", ","), (";", ","), (";", "."), ("\t", ","), ("|", ".")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_numbers_and_names_round_trip_in_any_dialect(tmp_path_factory, numbers, name, dialect, encoding):
    numbers = [0.5, -0.25, *numbers]
    frame = pd.DataFrame({name: numbers, "outcome": [name, "<script>"] * 5})
    content = frame.to_csv(index=False, sep=dialect[0], decimal=dialect[1]).encode(encoding)
    dataset = read_content(tmp_path_factory.mktemp("dialect"), content, positive=name)
    assert dataset.columns == [name]
    assert dataset.classes == ["<script>", name]
    assert dataset.values[:, 0].tolist() == numbers
