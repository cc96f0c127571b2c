"""`mklstudy evaluate`: scores a saved model on an external cohort, and writes a report."""

from pathlib import Path
from typing import Any

from mklstudy.analysis.cohort import evaluate_cohort
from mklstudy.errors import InputError
from mklstudy.files import atomic_write
from mklstudy.report.figures import use_report_style
from mklstudy.report.page import REPORT_FILENAME, build_standalone_report
from mklstudy.saved import load_model


def evaluate(model: Path, file: Path, out: Path | None, target: str | None, new_samples: bool, **options: Any) -> int:
    """Write the report, scores and predictions to `out`, and print the verdict. `options` go to the reader."""
    out = out or Path(f"{file.stem}-evaluation")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already and is not an empty directory. Choose a new one with --out.")
    saved = load_model(model)
    samples = saved.read_samples(file, labelled=True, target=target, **options)
    with use_report_style():
        fragment = evaluate_cohort(saved, samples, file.name, str(target or saved.target), names_reused=new_samples)
    for name, content in build_standalone_report(fragment.title, fragment).items():
        with atomic_write(out / name, overwrite=False) as temporary_path:
            temporary_path.write_bytes(content)
    print(*fragment.summary_lines, f"Report: {(out / REPORT_FILENAME).absolute()}", sep="\n")
    return 0
