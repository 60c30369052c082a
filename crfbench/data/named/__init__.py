"""The data sets that have a name: their catalog, their downloads, their readers and the generators."""
