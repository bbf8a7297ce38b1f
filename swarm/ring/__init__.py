"""Who is in the swarm, who owns what, and when the work is over. No I/O."""
