"""Finds which file formats an archive really holds, whatever the servers declared.

`identify` examines one capture, `summary` adds up the findings, and `views` presents them.
It may import `collection` and all below it, but not `export` or `search`.
"""
