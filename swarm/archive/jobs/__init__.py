"""The one job runner: pieces of files, run in processes that are free to crash."""
