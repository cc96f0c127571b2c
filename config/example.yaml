# The run behind reports/example.html and the reference scores: the defaults, and a stand-in for the thesis's volcano
# images, which need a Kaggle download. The stand-in has 1800 crops of the same Magellan images in Kaggle's layout; see
# docs/thesis.md. Put that archive in the working directory, and name the directories of other files in `data_dirs`.
custom_datasets:
  volcanoes_recut: {path: volcanoes_recut.zip, reader: volcanoes, studies: [thesis]}
  volcanoes_recut_sobel: {path: volcanoes_recut.zip, reader: volcanoes, derive: sobel, studies: [thesis]}
