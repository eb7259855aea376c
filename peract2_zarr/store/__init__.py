"""Read and write stores. No other package imports zarr or knows its files."""
