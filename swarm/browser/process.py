"""Finds the user's Chromium or Chrome, and runs it sandboxed and cut off from the network."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import trio

# What one process of the browser may allocate. A heavy web application takes a quarter of it.
# The system enforces this on Linux only.
MAX_PROCESS_BYTES = 2 * 2**30
# The part of that which a page's scripts may keep in objects, on any system.
MAX_SCRIPT_HEAP_BYTES = 512 * 2**20

_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "chrome")
_USUAL_PLACES = (
    "/opt/google/chrome/chrome",
    "/Applications/Chromium.app/Contents/MacOS/Chromium",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)

# What we do not intercept, such as a WebSocket, must fail. No name or literal address resolves,
# and all traffic has to go through a proxy that therefore cannot be found, WebRTC's included.
_NO_NETWORK = (
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--proxy-server=http://no-network.invalid:1",
    "--proxy-bypass-list=<-loopback>",
    "--force-webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--webrtc-ip-handling-policy=disable_non_proxied_udp",
    "--disable-quic",
)
_UNUSED_FEATURES = (
    # These look for other machines on the local network.
    "MediaRouter",
    "DialMediaRouteProvider",
    "WebRtcHideLocalIpsWithMdns",
    # This would ask for an https URL in place of the http one that the page named.
    "HttpsUpgrades",
    # This builds a tab's frame anew for each page, which costs a quarter of a simple one.
    "RenderDocument",
    # These spend processes on a user interface, or on pages that we will never open.
    "BackForwardCache",
    "InitialWebUI",
    "OptimizationHints",
    "PreloadTopChromeWebUI",
    "SpareRendererForSitePerProcess",
    "Translate",
    "WebUIOmniboxAimPopup",
    "WebUIOmniboxPopup",
    "WebUIReloadButton",
)
_FLAGS = (
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-pings",
    "--mute-audio",
    "--block-new-web-contents",
    "--deny-permission-prompts",
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-gpu",
    "--disable-breakpad",
    "--disable-extensions",
    "--disable-sync",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-component-extensions-with-background-pages",
    # No tab is ever in front, and all must run at full speed.
    "--disable-background-timer-throttling",
    "--disable-backgrounding-occluded-windows",
    "--disable-renderer-backgrounding",
    f"--disable-features={','.join(_UNUSED_FEATURES)}",
    f"--js-flags=--max-old-space-size={MAX_SCRIPT_HEAP_BYTES // 2**20}",
    *_NO_NETWORK,
)

# The browser speaks on descriptors 3 and 4, and exits when they close, as they do if we are killed.
# The shell is then still there to remove the profile, which is the browser's home folder.
_WRAPPER = f"""
ulimit -c 0
ulimit -d {MAX_PROCESS_BYTES // 2**10} 2>/dev/null
exec 3<&0 4>&1 </dev/null >/dev/null
"$@"
rm -rf "$HOME" 2>/dev/null
"""


def find_browser() -> Path | None:
    """The first Chromium or Chrome on `PATH` or in the usual places."""
    for name in (*_NAMES, *_USUAL_PLACES):
        if path := shutil.which(name):
            return Path(path)
    return None


@asynccontextmanager
async def run_browser(program: Path, sandbox: bool) -> AsyncIterator[trio.Process]:
    """Runs the browser with a new profile. Its standard input and output are its DevTools pipe."""
    # Root's own temporary folder may be closed to the user that root runs the browser as.
    parent = "/tmp" if os.geteuid() == 0 else None
    profile = Path(tempfile.mkdtemp(prefix="swarm-browser-", dir=parent))
    flags = [*_FLAGS, f"--user-data-dir={profile}"]
    if not sandbox:
        flags.append("--no-sandbox")
    try:
        process = await trio.lowlevel.open_process(
            ["/bin/sh", "-c", _WRAPPER, "sh", program.absolute(), *flags],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=profile,
            # It gets none of our secrets or proxies.
            env={"HOME": str(profile), "PATH": os.environ.get("PATH", os.defpath)},
            # Ctrl-C is for us, and we end the browser when its pages are done with.
            start_new_session=True,
            **_unprivileged_user(profile),
        )
        try:
            yield process
        finally:
            await _kill(process)
    finally:
        shutil.rmtree(profile, ignore_errors=True)


def _unprivileged_user(profile: Path) -> dict[str, Any]:
    """The sandbox refuses root, so root gives the profile to `nobody` and runs it as that user."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    os.chown(profile, nobody.pw_uid, nobody.pw_gid)
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


async def _kill(process: trio.Process) -> None:
    """Ends the shell and all the browser's processes, which share its process group."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL)
    with trio.CancelScope(shield=True):
        await process.wait()
        for pipe in (process.stdin, process.stdout, process.stderr):
            assert pipe is not None
            await pipe.aclose()
