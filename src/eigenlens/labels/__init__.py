"""Which pixels of a scene have which class: masks, label rasters, polygons and points."""
