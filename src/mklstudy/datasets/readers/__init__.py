"""Readers. Each converts the files of one layout into a `Dataset` with all rows in upstream order."""

MFEAT_VIEWS = ("fou", "fac", "kar", "pix", "zer", "mor")
