"""The napari plugin. It gathers input, calls the library and shows the results."""
