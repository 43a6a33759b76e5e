"""Where a study's tasks run: threads or Dask, resumed, and within memory."""
