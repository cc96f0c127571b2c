"""Gönen and Alpaydın (2008): localized MKL against MKL and SVMs, by accuracy and support vectors."""
