"""Rebuild the six bundled tables that come from R's modeldata 1.5.1. R itself is not needed.

micromamba create --yes --no-deps --channel conda-forge --prefix PREFIX r-modeldata=1.5.1
python scripts/rebuild_modeldata.py PREFIX/lib/R/library/modeldata src/mklstudy/datasets/bundled
"""

import argparse
import lzma
import warnings
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
import rdata

VERSION = "1.5.1"
# Each entry of R's lazy-load database starts with its length (4 bytes) and the type of its compression (1 byte).
_HEADER_BYTES = 5


def read_r_table(package_directory: Path, name: str) -> pd.DataFrame:
    """Return the data frame `name` from the lazy-load database of an installed R package."""
    offset, length = rdata.read_rds(package_directory / "data" / "Rdata.rdx")["variables"][name]
    entry = (package_directory / "data" / "Rdata.rdb").read_bytes()[offset + _HEADER_BYTES : offset + length]
    content = lzma.decompress(entry, lzma.FORMAT_RAW, filters=[{"id": lzma.FILTER_LZMA2, "preset": 9}])
    return rdata.conversion.convert(rdata.parser.parse_data(content, extension=".rds"))


def join_views(metadata: dict[str, pd.Series], **views: pd.DataFrame) -> pd.DataFrame:
    """Return the `metadata` columns, followed by the columns of `views` under the names VIEW.COLUMN."""
    features = [view.astype("float32").add_prefix(f"{name}.") for name, view in views.items()]
    return pd.concat([pd.DataFrame(metadata), *features], axis="columns")


def build_tables(package_directory: Path) -> Iterator[tuple[str, pd.DataFrame]]:
    """Yield the name and the table of each data set."""
    table = read_r_table(package_directory, "ad_data")
    allele_counts = {f"apoe_e{allele}_count": table["Genotype"].str.count(f"E{allele}") for allele in (2, 4)}
    views = {
        "panel": table.loc[:, :"von_Willebrand_Factor"],
        "amyloid_tau": table.loc[:, "tau":"Ab_42"],
        "clinical": table[["age", "male"]].assign(**allele_counts),
    }
    yield "alzheimer_csf", join_views({"label": table["Class"]}, **views)

    table = read_r_table(package_directory, "pd_speech")
    views = {
        "baseline": table.loc[:, "PPE":"meanHarmToNoiseHarmonicity"],
        "time_frequency": table.loc[:, "minIntensity":"b4"],
        "vocal_fold": table.loc[:, "GQ_prc5_95":"IMF_NSR_entropy"],
        "mfcc": table.loc[:, "mean_Log_energy":"std_12th_delta_delta"],
        "wavelet": table.loc[:, "Ea":"app_LT_TKEO_std_10_coef"],
        "tqwt": table.filter(regex="^tqwt_"),
    }
    yield "parkinson_speech", join_views({"label": table["class"]}, **views)

    table = read_r_table(package_directory, "cells")
    views = {f"channel{channel}": table.filter(regex=f"_ch_{channel}$") for channel in range(1, 5)}
    yield "cells", join_views({"label": table["class"], "split": table["case"]}, **views)

    table = read_r_table(package_directory, "leaf_id_flavia")
    views = {
        "scagnostics": table.loc[:, "outlying_polar":"monotonic_contour"],
        "shape": table.loc[:, "num_max_points":"contrast"].drop(columns="contrast").join(table["correlation"]),
        "texture": table.loc[:, "contrast":"entropy"],
        "colour": table.loc[:, "mean_red_val":"std_blue_val"],
    }
    yield "flavia", join_views({"label": table["species"]}, **views)

    table = read_r_table(package_directory, "hepatic_injury_qsar")
    views = {"assays": table.filter(regex="^bio_assay_"), "chemistry": table.filter(regex="^chem_fp_")}
    yield "hepatic", join_views({"label": table["class"]}, **views)

    table = read_r_table(package_directory, "ischemic_stroke")
    views = {
        "imaging": table.loc[:, "nascet_scale":"max_stenosis_by_diameter"],
        "clinical": table.loc[:, "age":"hypertension_history"],
    }
    yield "stroke", join_views({"label": table["stroke"]}, **views)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("package_directory", type=Path, help="the installed R package")
    parser.add_argument("output_directory", type=Path)
    arguments = parser.parse_args()
    description_path = arguments.package_directory / "DESCRIPTION"
    if not description_path.is_file() or f"Version: {VERSION}" not in description_path.read_text().splitlines():
        parser.error(f"package_directory {arguments.package_directory} does not contain modeldata {VERSION}")
    warnings.filterwarnings("ignore", "Missing constructor for R class")  # A tibble is read as a data frame.
    arguments.output_directory.mkdir(parents=True, exist_ok=True)
    for name, table in build_tables(arguments.package_directory):
        path = arguments.output_directory / f"{name}.csv.xz"
        table.to_csv(path, index=False, float_format="%.7g", lineterminator="\n")


if __name__ == "__main__":
    main()
