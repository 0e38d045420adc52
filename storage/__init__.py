"""Collections in, the Zarr store out. The only user of fsspec and zarr."""
