"""Finding, downloading and verifying the files of the datasets that are not bundled."""
