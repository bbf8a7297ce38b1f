"""What formats an archive really holds."""
