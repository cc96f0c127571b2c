import csv
import io
import shutil
import subprocess

import pytest

from mklstudy.report.claims import Claim, ClaimOutcome
from mklstudy.report.fragment import Fragment
from mklstudy.report.provenance import format_config
from mklstudy.report.published import make_comparison_cell
from mklstudy.report.tables import Cell, make_number_cell, to_csv, to_latex
from mklstudy.results import read_json_member


def test_table_exports_escape_user_text():
    rows = [
        {"=name": "=cmd()", "label": "-1", "score": make_number_cell(-0.12345)},
        {"=name": "<script>$a_b\\input{x}"},
    ]
    assert list(csv.reader(io.StringIO(to_csv(rows)))) == [
        ["'=name", "label", "score"],
        ["'=cmd()", "-1", "-0.12345"],
        ["<script>$a_b\\input{x}", "", ""],
    ]
    assert r"\textless{}script\textgreater{}\$a\_b\textbackslash{}input\{x\}" in to_latex(rows)
    assert "<script>" not in Fragment().add_table("name", "<script>", rows)


def test_latex_table_marks_best_cell_and_wraps_prose():
    latex = to_latex(
        [{"Flag": "--β", "Score": Cell("0.9", annotation="(1)", css_class="number best"), "Note": "a " * 40}]
    )
    assert r"{lrp{0.60\linewidth}}" in latex and r"-{}-$\beta$ & \textbf{0.9} (1) &" in latex


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed.")
def test_latex_table_compiles_with_any_text(tmp_path):
    code_points = [*range(0x500), *range(0x2000, 0x2300), *map(ord, "漢字🧬")]
    texts = [*map(chr, code_points), "[1] a", "*", "(x)", r"\input{absent} $^^5c % &", "long text, " * 20]
    rows = [{"[Name]": text, "R²": make_number_cell(-float("inf"))} for text in texts]
    (tmp_path / "table.tex").write_text(to_latex(rows[:1000]) + to_latex(rows[1000:]), "utf-8")
    document = r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\end{document}"
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "-draftmode", document]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, errors="replace")
    assert process.returncode == 0, process.stdout[-1000:]


@pytest.mark.parametrize(
    ("proportion", "text", "agreement"),
    [(0.8125, "0.813", "identical"), (0.75, "0.750", "within sampling noise"), (0.6, "0.600", "different")],
)
def test_comparison_cell_classifies_agreement(proportion, text, agreement):
    cell = make_comparison_cell(proportion, "0.813", 64)
    assert (cell.text, cell.data[" mark"]) == (text, agreement)


def test_format_config_redacts_credentials():
    text = format_config({"sources": {"gisette": ["https://me:secret@example.org/g.zip?token=secret"]}})
    assert "https://example.org/g.zip" in text and "secret" not in text


def test_fragment_round_trips_with_stored_key_names(tmp_path):
    claim, path = Claim("Thesis", "Statement.", ClaimOutcome.FAILED, "Evidence."), tmp_path / "fragment.zip"
    fragment = Fragment(summary_html="<p>", summary_lines=["line"], claims=[claim], files={"tables/t.csv": b"a"})
    fragment.save(path)
    assert Fragment.load(path) == fragment
    manifest = read_json_member(path, "part.json")
    assert (manifest["opening"], manifest["verdict"]) == ("<p>", ["line"])
    assert manifest["claims"] == [
        {"Paper": "Thesis", "Claim": "Statement.", "Outcome": "did not hold", "What we found": "Evidence."}
    ]
