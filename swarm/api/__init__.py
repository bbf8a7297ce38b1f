"""Runs agents for a program or a command: folders, processes, and the handles on them."""
