"""Carvalho (2019): genetic MKL against six classifiers, on one split of each of nine data sets."""
