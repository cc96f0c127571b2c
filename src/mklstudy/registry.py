"""The studies, row selections and derived views by name."""

from typing import NamedTuple


class StudySpec(NamedTuple):
    """A study: a package that defines `settings:SETTINGS`, `protocol:run` and `section:build_section`.

    Attributes:
        macro_average: Whether its F1, precision and recall are averaged over the classes, or are those of class 1.
        has_panels: Whether `panel:build_panel` draws figures for each data set, in a separate job.
        saves_model: Whether rule `refit` saves the best model for each custom table.
    """

    package: str
    title: str
    macro_average: bool = False
    has_panels: bool = False
    saves_model: bool = False


# In the order of the report's sections.
STUDIES = {
    "comparison": StudySpec(
        "mklstudy.studies.comparison", "The comparison", macro_average=True, has_panels=True, saves_model=True
    ),
    "ablation": StudySpec("mklstudy.studies.ablation", "What decides it", macro_average=True),
    "thesis": StudySpec("mklstudy.studies.thesis", "The 2019 thesis, reproduced"),
    "localized": StudySpec("mklstudy.studies.localized", "Localized MKL (2008), reproduced"),
    "scaling": StudySpec("mklstudy.studies.scaling", "More rows, more features", macro_average=True),
}

ROW_SELECTIONS = {
    "select_thesis": "mklstudy.datasets.selection:select_thesis",
    "select_stratified": "mklstudy.datasets.selection:select_stratified",
    "select_all": "mklstudy.evaluation.splits:select_all",
}
DERIVATIONS = {"sobel": "mklstudy.datasets.sobel:add_sobel"}

# Built-in data sets that add a derived view to the selected rows of another: name -> (base data set, derivation).
DERIVED_DATASETS = {"volcanoes2": ("volcanoes", "sobel")}
