#!/usr/bin/env python3
"""Compares a terminal's echo and a tunnel's throughput with OpenSSH, both encrypted. Run as root. Exits 1 if a target is missed."""

import json
import os
import pty
import select
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import local_cluster
import peers

Command = Sequence[str | Path]

# These ports are free, since the benchmark has a network of its own.
SSHD = 2222
SINK = 9001
SOURCE = 9002
OUR_OFFSET = 100  # from a port to the local end of its tunnel
# ssh as it comes, which picks ChaCha20, and with the faster cipher that our TLS uses.
SSH_TUNNELS = {"ssh -L": (200, []), "with AES-GCM": (300, ["-c", "aes128-gcm@openssh.com"])}
KEYS = 400
KEY_PAUSE = 0.01
ROUNDS = 5
TRANSFER_BYTES = 256 << 20
BLOCK_BYTES = 1 << 20
PATIENCE = 60
# The program, and not the kernel's terminal driver, echoes each key, as a shell's line editor does.
ECHO = "stty raw -echo; printf ready; exec cat"


@contextmanager
def started(command: Command, env: dict[str, str], log: Path) -> Iterator[None]:
    with (
        log.open("a") as out,
        subprocess.Popen(
            command, env={**os.environ, **env}, stdin=subprocess.DEVNULL, stdout=out, stderr=out
        ) as process,
    ):
        try:
            yield
        finally:
            process.terminate()


def await_true(condition: Callable[[], bool], what: str, log: Path) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"Gave up waiting for {what}:\n{log.read_text()}")
        time.sleep(0.05)


def await_port(port: int, log: Path) -> None:
    await_true(lambda: bool(peers.output(["ss", "-Hltn", f"sport = :{port}"])), f"port {port}", log)


def start_ringside(stack: ExitStack, folder: Path, log: Path) -> tuple[Path, dict[str, str], str]:
    """Starts a server with TLS, a worker and an idle run. Returns the program, its environment and the run's id."""
    cluster = local_cluster.build(folder)
    program = cluster.program
    cert = folder / "cert.pem"
    key = folder / "key.pem"
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    peers.output(
        [
            "openssl",
            "req",
            "-x509",
            "-newkey",
            "ed25519",
            "-nodes",
            "-days",
            "1",
            *subject,
            "-out",
            cert,
            "-keyout",
            key,
        ]
    )
    env = {
        **cluster.env(),
        "RINGSIDE_SERVER": f"https://{local_cluster.ADDRESS}",
        "RINGSIDE_CA": str(cert),
        "CUDA_VISIBLE_DEVICES": "",
    }
    server: Command = [
        program,
        "server",
        f"--listen={local_cluster.ADDRESS}",
        f"--data={folder / 'server'}",
        f"--tls-cert={cert}",
        f"--tls-key={key}",
    ]
    stack.enter_context(started(server, {"RINGSIDE_ADMIN_TOKEN": cluster.token, "RINGSIDE_DB": ""}, log))
    await_true(lambda: "listening at" in log.read_text(), "the server", log)
    stack.enter_context(started([program, "worker", f"--data={folder / 'worker'}"], env, log))
    (folder / "idle.yaml").write_text("kind: command\ncommand: [sleep, infinity]\n")
    run = str(json.loads(peers.output([program, "submit", folder / "idle.yaml", "--detach", "--json"], env))["id"])
    stack.callback(lambda: subprocess.run([program, "wait", run], env=env, capture_output=True, check=False))
    stack.callback(peers.output, [program, "cancel", run], env)
    await_true(
        lambda: json.loads(peers.output([program, "show", run, "--json"], env))["state"] == "running", "the run", log
    )
    return program, env, run


def start_sshd(stack: ExitStack, folder: Path, prefix: Path, log: Path) -> list[str | Path]:
    """Starts sshd with keys, accounts and settings of its own, and returns the ssh command that logs in to it."""
    for name in ("host", "user"):
        peers.output([prefix / "bin/ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / name])
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{SSHD} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{SSHD}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\n"
        "PidFile none\nStrictModes no\nAuthenticationMethods publickey\nPermitUserRC no\n"
    )
    # Hiding the timing of keys would add up to 20 ms to each.
    (folder / "ssh_config").write_text(
        f"User peer\nPort {SSHD}\nIdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\nUserKnownHostsFile {folder}/known_hosts\n"
        "BatchMode yes\nIgnoreUnknown ObscureKeystrokeTiming\nObscureKeystrokeTiming no\n"
    )
    # sshd needs an account and a folder that the machine may lack. It gets them in mounts that only it sees.
    (folder / "passwd").write_text(f"peer:*:0:0::{folder}:/bin/sh\nsshd:*:65534:65534::/var/empty:/bin/false\n")
    prepare = 'mount --bind "$0" /etc/passwd && mount -t tmpfs none /var && mkdir /var/empty && exec "$@"'
    sshd: Command = [prefix / "bin/sshd", "-D", "-e", "-f", folder / "sshd_config"]
    stack.enter_context(started(["unshare", "--mount", "sh", "-c", prepare, folder / "passwd", *sshd], {}, log))
    await_port(SSHD, log)
    return [prefix / "bin/ssh", "-F", folder / "ssh_config"]


def read_until(terminal: int, text: bytes) -> None:
    seen = b""
    while text not in seen:
        if not select.select([terminal], [], [], PATIENCE)[0]:
            sys.exit(f"The terminal showed {seen!r}, and not {text!r}.")
        seen += os.read(terminal, 4096)


@contextmanager
def echoing_terminal(command: Command, env: dict[str, str]) -> Iterator[int]:
    terminal, other_end = pty.openpty()
    with subprocess.Popen(
        command, env={**os.environ, **env}, stdin=other_end, stdout=other_end, stderr=other_end, start_new_session=True
    ) as process:
        try:
            read_until(terminal, b"ready")
            yield terminal
        finally:
            process.terminate()
    os.close(terminal)
    os.close(other_end)


def echo_microseconds(terminal: int) -> float:
    time.sleep(KEY_PAUSE)  # so that each process has gone to sleep, as between a person's keys
    began = time.perf_counter()
    os.write(terminal, b"x")
    read_until(terminal, b"x")
    return (time.perf_counter() - began) * 1e6


def send(conn: socket.socket) -> None:
    block = os.urandom(BLOCK_BYTES)
    for _ in range(TRANSFER_BYTES // BLOCK_BYTES):
        conn.sendall(block)
    conn.shutdown(socket.SHUT_WR)
    conn.recv(1)  # until the receiver has it all, and hangs up


def receive(conn: socket.socket) -> int:
    block = bytearray(BLOCK_BYTES)
    return sum(iter(lambda: conn.recv_into(block), 0))


def megabytes_a_second(listener: socket.socket, offset: int) -> float:
    """Sends through the tunnel to a listener: up to SINK, or down from SOURCE."""
    port = listener.getsockname()[1]
    with socket.create_connection(("127.0.0.1", port + offset)) as near, listener.accept()[0] as far:
        sender, receiver = (near, far) if port == SINK else (far, near)
        sending = threading.Thread(target=send, args=(sender,))
        began = time.perf_counter()
        sending.start()
        received = receive(receiver)
        seconds = time.perf_counter() - began
        receiver.shutdown(socket.SHUT_WR)
        sending.join()
    if received != TRANSFER_BYTES:
        sys.exit(f"{received} of {TRANSFER_BYTES} bytes arrived.")
    return received / seconds / 1e6


def medians(pairs: Sequence[tuple[float, float]]) -> tuple[float, float]:
    ours, theirs = zip(*pairs, strict=True)
    return statistics.median(ours), statistics.median(theirs)


def main() -> None:
    prefix = peers.prefix("-openssh", ["openssh"])
    peers.isolate()
    print(f"{peers.machine()}; OpenSSH {peers.version(prefix, 'openssh')}")
    with tempfile.TemporaryDirectory() as name, ExitStack() as stack:
        folder = Path(name)
        log = folder / "log"
        program, env, run = start_ringside(stack, folder, log)
        ssh = start_sshd(stack, folder, prefix, log)

        with (
            echoing_terminal([program, "exec", run, "-it", "--", ECHO], env) as our_terminal,
            echoing_terminal([*ssh, "-tt", "127.0.0.1", ECHO], {}) as their_terminal,
        ):
            ours, theirs = medians(
                [(echo_microseconds(our_terminal), echo_microseconds(their_terminal)) for _ in range(KEYS)]
            )
        met = peers.judge("echo of a key", f"{ours:.0f} µs", f"ssh -tt {theirs:.0f} µs", theirs / ours, 0.34)

        for work, port in (("tunnel to the node", SINK), ("tunnel from it", SOURCE)):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", port)))
            listener.settimeout(PATIENCE)
            stack.enter_context(started([program, "forward", run, f"{port + OUR_OFFSET}:{port}"], env, log))
            await_port(port + OUR_OFFSET, log)
            for label, (offset, flags) in SSH_TUNNELS.items():
                stack.enter_context(
                    started(
                        [*ssh, *flags, "-N", "-L", f"127.0.0.1:{port + offset}:127.0.0.1:{port}", "127.0.0.1"], {}, log
                    )
                )
                await_port(port + offset, log)
                ours, theirs = medians(
                    [
                        (megabytes_a_second(listener, OUR_OFFSET), megabytes_a_second(listener, offset))
                        for _ in range(ROUNDS)
                    ]
                )
                met &= peers.judge(work, f"{ours:.0f} MB/s", f"{label} {theirs:.0f}", ours / theirs, 0.5)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
