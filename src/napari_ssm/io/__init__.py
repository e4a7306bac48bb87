"""Other people's formats: images, labels, meshes, tables and cohort folders."""
