"""Files and S3 objects: what they are called, where they are, and how to write them safely.

Nothing here knows what a WARC record holds. Of the archive, it imports only `extras`.

- `layout` names an agent's files and finds archives, and `sources` fixes a job's view of them.
- `disk` is the seam through which an agent makes lasting changes.
- `s3` reads objects, and `uploading` writes them.
- `zipped` reads the WARC files inside a WACZ file.
- `outputs`, `parquet` and `sorting` write results, and `cache` keeps what can be rebuilt.
"""
