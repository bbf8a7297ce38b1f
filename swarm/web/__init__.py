"""URLs, links, robots.txt, sitemaps and HTTP. Knows of no swarm."""
