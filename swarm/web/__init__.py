"""Everything about the web that one crawler needs. It knows of no swarm.

From the top layer down; each may import only those below it, and `|` parts siblings that do not
import each other:

    transport | login        our HTTP client as an httpx transport; login forms and lapsed sessions
    fetch | extract | seeds  making a request; reading what came; reading lists of seeds
    net                      DNS, and which addresses may be dialled
    http                     HTTP responses as bytes, and the ways in which a fetch fails
    domains                  registrable domains
    urls                     normalising and splitting URLs
"""
