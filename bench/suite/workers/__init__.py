"""Where jobs run: in processes that can be killed, on this machine or on a Dask cluster."""
