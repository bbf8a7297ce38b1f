"""PHP's own web server."""

from contextlib import contextmanager

from nginx import server

PHP_LOG = r"\[(?P<status>\d{3})\]: [A-Z]+ (?P<path>/\S*)"

# PHP's server hands an unknown path to the nearest index page. Apache and nginx answer 404, and
# so must we, or a wrong guess at a URL would look like a page.
_ROUTER = """<?php
$asked = rawurldecode(explode('?', $_SERVER['REQUEST_URI'])[0]);
if (str_starts_with($asked, $_SERVER['SCRIPT_NAME']) || !isset($_SERVER['PATH_INFO'])) {
    return false;
}
http_response_code(404);
error_log("[404]: {$_SERVER['REQUEST_METHOD']} {$_SERVER['REQUEST_URI']}", 4);
"""


class Php:
    """The `php` command for one application. It runs the code `prelude` before each script."""

    def __init__(self, folder, prelude):
        self.log = folder / "access.log"
        (folder / "prelude.php").write_text(f"<?php\n{prelude}\n")
        self._router = folder / "router.php"
        self._router.write_text(_ROUTER)
        (folder / "sessions").mkdir(exist_ok=True)
        self.command = [
            "php",
            f"-dauto_prepend_file={folder}/prelude.php",
            f"-dsession.save_path={folder}/sessions",
        ]

    @contextmanager
    def serving(self, root, port):
        command = [*self.command, "-S", f"127.0.0.1:{port}", "-t", str(root), str(self._router)]
        # The server writes its access log to standard error.
        logged = ["sh", "-c", 'exec "$@" 2>>"$0"', str(self.log), *command]
        with server(logged, ("127.0.0.1", port)):
            yield
