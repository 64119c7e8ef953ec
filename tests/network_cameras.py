"""Network cameras on loopback: Motion JPEG over HTTP, and over RTSP (RFC 2326 and 2435)."""

import itertools
import socketserver
import struct
import threading
import time

from samples import plain

WIDTH, HEIGHT = 64, 48


class Camera(socketserver.ThreadingTCPServer):
    """Sends `colour` 30 times a second. Raising `stalled` silences that many connections."""

    daemon_threads = True

    def __init__(self, scheme, colour):
        super().__init__(("127.0.0.1", 0), {"http": _Http, "rtsp": _Rtsp}[scheme])
        self.url = f"{scheme}://127.0.0.1:{self.server_address[1]}/camera"
        self.colour, self.connections, self.stalled = colour, 0, 0
        self.seconds_behind = 0
        self.closed = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def jpegs(self):
        self.connections = number = self.connections + 1
        while not self.closed.wait(1 / 30):
            if number > self.stalled:
                yield plain(self.colour, size=(WIDTH, HEIGHT))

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
        self.read_request()
        self.wfile.write(
            b"HTTP/1.0 200 OK\r\nContent-Type: multipart/x-mixed-replace;boundary=x\r\n\r\n"
        )
        for jpeg in self.server.jpegs():
            head = b"--x\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            self.wfile.write(head + jpeg + b"\r\n")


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
