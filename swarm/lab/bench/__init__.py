"""What `swarm bench` runs: trials of modes and swarm sizes, their measures, and the report."""
