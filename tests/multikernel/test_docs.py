import re
import sys
from contextlib import chdir
from functools import cache
from inspect import signature
from pathlib import Path
from types import ModuleType

import matplotlib.pyplot as plt
import pytest

import multikernel
from multikernel import gating, kernels, plots, preparation, weighting

DOCS = Path(__file__).parents[2] / "docs"
PAGES = ["../README.md", "library.md", "automatic.md", "kernels.md", "methods.md", "api.md"]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text("utf-8"), re.M | re.S)


@pytest.fixture(scope="module")
def run_page(tmp_path_factory):
    """A function that executes a page's Python code blocks and returns the resulting variables."""
    working_directory = tmp_path_factory.mktemp("docs")

    @cache
    def run(page):
        script = ModuleType("example")  # pickle looks up the functions that a page defines in their module.
        with chdir(working_directory), pytest.MonkeyPatch.context() as patch:
            patch.setitem(sys.modules, script.__name__, script)
            plt.switch_backend("agg")
            for block in read_code_blocks(page, "python"):
                exec(block, vars(script))
        plt.close("all")
        return {name: value for name, value in vars(script).items() if not name.startswith("__")}

    return run


def get_kernel_classes():
    return [item for item in vars(kernels).values() if isinstance(item, type) and issubclass(item, kernels.Kernel)]


def read_documented_numbers(page):
    return [float(number) for number in re.findall(r"\d\.\d+", read_code_blocks(page, "text")[0])]


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_docs_examples_run_independently(run_page, page):
    assert bool(run_page(page)) == bool(read_code_blocks(page, "python"))


def test_library_guide_table_matches_example_output(run_page):
    table = run_page("library.md")["table"]
    assert read_documented_numbers("library.md") == pytest.approx(table.to_numpy().ravel(), abs=0.011)
    assert table.loc["noise", "contribution"] < 0.01 < 0.1 < table.loc["noise", "share of SVM weight"]


def test_library_guide_example_detects_signal_in_strings_and_numbers(run_page):
    assert min(run_page("library.md")["mixed"].view_contributions_.values()) > 0.15


def test_kernels_page_example_detects_signal_in_matrix_and_sets(run_page):
    variables = run_page("kernels.md")
    assert variables["model"].score(variables["X"][150:], variables["y"][150:]) > 0.9


def test_docs_mention_every_public_class_and_parameter():
    public_objects = [
        getattr(module, name) for module in (multikernel, weighting, preparation) for name in module.__all__
    ]
    public_objects += [*get_kernel_classes(), kernels.kernel_bank, gating.Softmax, gating.Sigmoid, gating.KernelGate]
    public_objects += [item for name, item in vars(plots).items() if name.startswith("plot_")]
    names = {name for item in public_objects for name in (item.__name__, *signature(item).parameters)}
    code = " ".join(span for page in PAGES for span in re.findall(r"`(.+?)`", (DOCS / page).read_text("utf-8")))
    assert {name for name in names if not name.startswith("_")} - set(re.findall(r"\w+", code)) == set()
