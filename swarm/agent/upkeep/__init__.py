"""Background work that keeps an agent's state and its share of the crawl up to date.

reconcile       applies a change of ring, scope or rules to the records already on disk
reread          reads a capture again when its page comes nearer to a seed, or is linked to
revisit_queue   queues the pages of a continuous crawl as they fall due
file_audit      notices WARC files that have gone, and gives them up if asked
discard         deletes the consumed files of a temporary crawl
rebalance       sheds partitions when this agent falls behind its peers

These modules may import `visit` and every package below it, but not `admin` or the wiring.
"""
