"""`swe-prime ui` on a free port of loopback."""

import subprocess
from contextlib import contextmanager

import psutil

from swe_prime_assets.core.processes import LOOPBACK, free_ports
from swe_prime_tests.waiting import answers, are_gone, until
from swe_prime_tests.workspaces import SWE_PRIME


@contextmanager
def running_ui(workspace, **options):
    """Yields its address."""
    (port,) = free_ports(LOOPBACK, 1)
    command = [SWE_PRIME, "ui", "--port", str(port)]
    with subprocess.Popen(command, cwd=workspace.root, **options) as server:
        try:
            until(lambda: server.poll() is not None or answers(f"http://127.0.0.1:{port}/server_info"))
            assert server.poll() is None, f"the UI ended with exit code {server.returncode}"
            yield f"http://127.0.0.1:{port}"
            family = psutil.Process(server.pid).children(recursive=True)
        finally:
            server.terminate()
    assert are_gone(family), "the UI left processes behind"
