"""The user's Chromium or Chrome, run with no network of its own. It knows of no swarm.

    browser    starts it when it is first needed, and renders a page; start here
    page_load  one page, from its first request until it has settled and been read
    tab        a tab whose requests are paused for us, and which is wiped between pages
    requests   which of a page's requests are passed to the caller, and the caller's answers
    devtools   the Chrome DevTools Protocol, over the browser's pipe
    process    finds the program, and runs it sandboxed and cut off from the network

The caller answers every request that a page makes, so a page reaches only what the caller gives it.
Of the rest of Swarm, this package imports only `errors` and `signals`.
"""
