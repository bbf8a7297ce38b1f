"""The WARC format and its CDXJ index. Of the archive, it imports only `storage`.

- To write: `record_builder` turns a response into records, `writer` appends them to an agent's
  files, and `sealing` finishes a file or recovers it after a crash.
- To read: `reader` yields each `record`, from the bytes that `stream` inflates.
- To index and check: `cdxj` has the index lines, `surt` their keys, and `verify` the checks.
"""
