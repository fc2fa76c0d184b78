"""Starting a model's server on loopback, waiting for it, and stopping it."""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path

import psutil

from swe_prime_assets.core.errors import UserError
from swe_prime_assets.core.processes import LOOPBACK, free_ports, last_lines
from swe_prime_assets.core.settings.evaluation import SERVERS, EvaluationSettings
from swe_prime_assets.evaluation.running.endpoint import Endpoint
from swe_prime_assets.evaluation.running.server_command import command, search_path, staged
from swe_prime_assets.evaluation.running.tether import tethered

_QUIET_AND_LOCAL = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "USE_HUB_KERNELS": "NO",
}


@contextmanager
def served(
    model: Path, template: Path | None, settings: EvaluationSettings, log: Path
) -> Iterator[tuple[Endpoint, "subprocess.Popen[bytes]"]]:
    with tempfile.TemporaryDirectory(prefix="swe-prime-model-") as scratch:
        folder, (port,) = staged(model, template, settings, Path(scratch)), free_ports(LOOPBACK, 1)
        # Only the user's own command can give the model another name than its folder.
        name = None if settings.server in SERVERS else settings.served_name
        endpoint = Endpoint(f"http://{LOOPBACK}:{port}/v1", name or str(folder))
        environment = _QUIET_AND_LOCAL | os.environ | {"PATH": search_path()}
        environment.pop("VLLM_API_KEY", None)
        with tethered(command(settings, folder, port), environment, log) as process:
            _wait(endpoint, process, settings.start_timeout, log)
            _refuse_if_open(process, port)
            yield endpoint, process


def _wait(endpoint: Endpoint, process: "subprocess.Popen[bytes]", seconds: float, log: Path) -> None:
    deadline = time.monotonic() + seconds
    # Some servers listen while they load, and answer 503.
    while (answer := endpoint.models()) is None or answer.status_code == 503:
        if process.poll() is not None:
            raise UserError(f"The server ended with exit code {process.returncode}. From {log}:\n{last_lines(log)}")
        if time.monotonic() > deadline:
            raise UserError(
                f"The server did not answer in {seconds:g} seconds. Raise `evaluation.start_timeout` if it is still "
                f"loading. From {log}:\n{last_lines(log)}"
            )
        time.sleep(0.25)


def _refuse_if_open(process: "subprocess.Popen[bytes]", port: int) -> None:
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.Error):
            listening = (one.laddr for one in child.net_connections("tcp") if one.status == psutil.CONN_LISTEN)
            if any(address.port == port and not ip_address(address.ip).is_loopback for address in listening):
                raise UserError("The server is open to the network. Add `--host 127.0.0.1` to `evaluation.server`.")
