"""The WARC format and its CDXJ index. Of the archive, it imports only `storage`.

- To write: `record_builder` turns a response into records, `writer` appends them to an agent's
  files, and `sealing` finishes a file or recovers it after a crash. `gzip_members` compresses the
  records, and `manifest` lists the sealed files.
- To read: `reader` yields each `record`, from the bytes that `stream` inflates.
  `compression` knows gzip and Zstandard.
- To index and check: `cdxj` has the index lines, `surt` their keys, and `verify` the checks.
  `methods` gives a request other than GET a key of its own, and `dates` reads and writes dates.
"""
