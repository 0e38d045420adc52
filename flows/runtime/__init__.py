"""What any flow needs: a Prefect server, a Dask cluster, fan-out, progress and artifacts."""
