"""The Prefect server and the Dask cluster that typica starts as child processes."""
