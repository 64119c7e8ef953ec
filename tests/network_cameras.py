"""Network cameras on loopback: Motion JPEG over HTTP, and over RTSP (RFC 2326 and 2435)."""

import base64
import itertools
import socketserver
import struct
import subprocess
import threading
import time

import numpy as np

from samples import encoded

WIDTH, HEIGHT = 64, 48


def view(colour, seed=0):
    """A place in this colour, with some detail and a sensor's noise."""
    pixels = np.random.default_rng(seed).normal(colour, 3, (HEIGHT, WIDTH, 3))
    pixels[:, 8:12] /= 2
    return encoded(pixels.astype(np.uint8))


def write_certificate(folder):
    """Signs it with `authority.pem`, which is made as guides for a home network make one."""
    files = folder / "certificate.pem", folder / "key.pem"
    for options in (
        "-subj /CN=home -out authority.pem -keyout authority.key",
        "-subj /CN=broker -addext subjectAltName=IP:127.0.0.1 -CA authority.pem "
        "-CAkey authority.key -out certificate.pem -keyout key.pem",
    ):
        command = f"openssl req -x509 -newkey ed25519 -nodes {options}"
        subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return files


class Camera(socketserver.ThreadingTCPServer):
    """Sends `colour`, or else `picture`, 30 times a second.

    Raising `stalled` silences that many connections.
    """

    daemon_threads = True

    def __init__(self, scheme, colour):
        super().__init__(("127.0.0.1", 0), {"http": _Http, "rtsp": _Rtsp}[scheme])
        self.gives_snapshots, self.picture = False, None
        self.url = f"{scheme}://127.0.0.1:{self.server_address[1]}/camera"
        self.colour, self.connections, self.stalled = colour, 0, 0
        self.seconds_behind, self.is_frozen = 0, False
        # For HTTP alone.
        self.is_link_slow, self.states_time, self.states_length = False, False, True
        self.login, self.tls = "", None
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def jpegs(self):
        self.connections = number = self.connections + 1
        while not self.closed.wait(1 / 30):
            if number > self.stalled:
                yield self._jpeg()

    def _jpeg(self):
        if self.picture is None:
            return view(self.colour, 0 if self.is_frozen else None)
        noise = np.random.default_rng().integers(0, 2, self.picture.shape[:2], np.uint8)
        return encoded(self.picture ^ noise[..., None], quality=95)

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(
            connection, server_side=True
        ) if self.tls else connection, address

    def handle_error(self, request, client_address):
        """Clients hang up."""

    def server_close(self):
        self.closed.set()
        self.shutdown()
        super().server_close()


class _Handler(socketserver.StreamRequestHandler):
    def read_request(self):
        first, *rest = (
            line.decode().strip() for line in itertools.takewhile(bytes.strip, self.rfile)
        )
        return first.split()[0], dict(line.split(": ", 1) for line in rest)


class _Http(_Handler):
    def handle(self):
        camera, (_, headers) = self.server, self.read_request()
        basic = f"Basic {base64.b64encode(camera.login.encode()).decode()}"
        if camera.login and headers.get("Authorization") != basic:
            self.wfile.write(b'HTTP/1.0 401 No\r\nWWW-Authenticate: Basic realm="x"\r\n\r\n')
            return
        if camera.gives_snapshots:
            jpeg = next(camera.jpegs())
            head = b"HTTP/1.0 200 OK\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n"
            self.wfile.write(head % len(jpeg) + jpeg[: -100 if camera.is_link_slow else None])
            return
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=x\r\n\r\n"
        )
        held = b""
        for jpeg in camera.jpegs():
            head = b"--x\r\nContent-Type: image/jpeg\r\n"
            if camera.states_length:
                head += b"Content-Length: %d\r\n" % len(jpeg)
            if camera.states_time:
                head += b"X-Timestamp: %.6f\r\n" % (time.monotonic() - camera.seconds_behind)
            held += head + b"\r\n" + jpeg + b"\r\n"
            carried = len(jpeg) // 2 if camera.is_link_slow else len(held)
            self.wfile.write(held[:carried])
            held = held[carried:]


class _Rtsp(_Handler):
    def handle(self):
        method = None
        while method != "PLAY":
            method, headers = self.read_request()
            body = "v=0\r\ns=test\r\nm=video 0 RTP/AVP 26\r\n" if method == "DESCRIBE" else ""
            self.wfile.write(
                f"RTSP/1.0 200 OK\r\nCSeq: {headers['CSeq']}\r\nSession: 1\r\n"
                "Transport: RTP/AVP/TCP;unicast;interleaved=0-1\r\n"
                f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
        began = time.monotonic() - 1000
        for number, jpeg in enumerate(self.server.jpegs()):
            scan = jpeg[jpeg.index(b"\xff\xda") + 14 :]
            ticks = int((time.monotonic() - began - self.server.seconds_behind) * 90_000) % 2**32
            rtp = struct.pack(">BBHII", 0x80, 0x80 | 26, number % 65536, ticks, 1)
            # Type 1 is 4:2:0, and 75 is the quality that Pillow saves with.
            packet = rtp + struct.pack(">IBBBB", 0, 1, 75, WIDTH // 8, HEIGHT // 8) + scan
            self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
