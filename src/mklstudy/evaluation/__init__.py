"""Model evaluation: splits, feature encoding, stored records and statistical tests."""
