"""One crawling process: its state, its frontier, and the tasks that wire it all."""
