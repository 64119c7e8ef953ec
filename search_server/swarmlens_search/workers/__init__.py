"""The processes that train, here or on a Dask cluster, and how searches share them."""
