"""The Zarr cache of representations: reading, writing, building and cleaning."""
