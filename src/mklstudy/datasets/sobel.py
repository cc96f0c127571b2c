"""The Sobel edge view of an image dataset."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from mklstudy.datasets.dataset import Dataset
from mklstudy.errors import InputError


def add_sobel(dataset: Dataset) -> Dataset:
    """Append each image's gradient magnitude, with reflected borders, as the view "sobel"."""
    if dataset.image_shape is None:
        raise InputError("derive: sobel needs images, from the reader volcanoes, hiragana or fashion.")
    # On uint8 the filter would overflow silently.
    images = dataset.values.astype(np.float64).reshape(-1, *dataset.image_shape)
    edges = np.array([np.hypot(ndimage.sobel(image, 0), ndimage.sobel(image, 1)) for image in images])
    n_pixels = len(dataset.columns)
    return replace(
        dataset,
        values=np.hstack([images.reshape(-1, n_pixels), edges.reshape(-1, n_pixels)]),
        columns=dataset.columns + [f"sobel_{name}" for name in dataset.columns],
        views={"pixels": list(range(n_pixels)), "sobel": list(range(n_pixels, 2 * n_pixels))},
    )
