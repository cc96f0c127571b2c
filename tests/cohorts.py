"""Simulated cohorts in which the covariates or the site confound the views and the target."""

import numpy as np

from mklstudy.datasets.dataset import COVARIATE_VIEW, Dataset
from mklstudy.tasks.survival import Survival

DESIGNS = ("curve", "step", "two sites", "small sites", "groups")
TASKS = ("classification", "regression", "survival")


def simulate_cohort(rng, design, task, *, signal=0.0, n_samples=150, n_features=20):
    """Return a dataset whose views "a" and "b" are independent of the target, given the covariates and the site.

    With `signal`, the first three columns of "a" also measure a cause of the target with that coefficient.

    Designs:
        curve: A U shape in age.
        step: A step in age, and an interaction of age and sex.
        two sites: The sites differ in mean, in noise variance and in follow-up.
        small sites: Sites of about five samples.
        groups: Three correlated samples for each subject, with a U shape in age, and three sites.
    """
    groups = np.arange(n_samples) // (3 if design == "groups" else 1)

    def draw_noise(*shape):
        return 0.9 * rng.normal(size=(n_samples, *shape))[groups] + 0.45 * rng.normal(size=(n_samples, *shape))

    age, sex = rng.uniform(-1.7, 1.7, n_samples)[groups], rng.integers(2, size=n_samples)[groups]
    n_sites = {"two sites": 2, "small sites": n_samples // 5, "groups": 3}.get(design, 1)
    sites, cause = groups % n_sites, draw_noise()
    confounder = {
        "curve": age**2,
        "step": 2.0 * (age > 0.4) + age * (2 * sex - 1),
        "groups": age**2 + sites,
    }.get(design, sites)
    confounder = (confounder - confounder.mean()) / confounder.std()
    scale = np.where(sites == 1, 1.5, 0.5) if design == "two sites" else np.ones(n_samples)
    X = np.outer(confounder, rng.normal(size=n_features)) + scale[:, None] * draw_noise(n_features)
    X[:, :3] += signal * cause[:, None]
    risk = confounder + signal * cause + scale * draw_noise()

    labels, task_params = (risk > 0.5).astype(int) if task == "classification" else risk, {}
    if task == "survival":
        event_times, censoring_times = np.exp(-risk), rng.exponential(4 / scale)
        labels = np.column_stack([event_times < censoring_times, np.minimum(event_times, censoring_times)])
        task_params = Survival.from_target(labels).params
    columns = [f"x{index}" for index in range(n_features)]
    views = {"a": list(range(n_features // 2)), "b": list(range(n_features // 2, n_features))}
    covariates = [] if design.endswith("sites") else [n_features, n_features + 1]
    return Dataset(
        np.column_stack([X, 60 + 10 * age, sex]) if covariates else X,
        [*columns, "age", "sex"] if covariates else columns,
        labels,
        ["no", "yes"] if task == "classification" else [],
        categories={"sex": ["female", "male"]} if covariates else {},
        views=views | ({COVARIATE_VIEW: covariates} if covariates else {}),
        groups=groups if design == "groups" else None,
        schema={"target": "outcome", "id": None, "groups": None},
        task_params=task_params,
        covariates=covariates,
        sites=sites if n_sites > 1 else None,
        site_names=[f"site {index}" for index in range(n_sites)] if n_sites > 1 else [],
    )
