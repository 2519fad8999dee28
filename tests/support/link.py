"""The link between a device and its broker, as a TCP relay that can count, crawl and misbehave."""

import contextlib
import socket
import socketserver
import threading
import time

from farwatch.tools.bench.loopback import HOST

_UNACCEPTABLE_VERSION = b"\x20\x02\x00\x01"


class Link(socketserver.ThreadingTCPServer):
    """`mqtt5` is "pass", or what an old broker does about it: "refuse" or "hang up"."""

    daemon_threads = True

    def __init__(self, broker, mqtt5="pass", bytes_per_s=None):
        super().__init__((HOST, 0), _Relay)
        self.url = f"mqtt://{HOST}:{self.server_address[1]}"
        self.broker, self.mqtt5, self.bytes_per_s = broker, mqtt5, bytes_per_s
        self.chunks, self.device_ends, self.broker_ends = [], [], []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def cut_unnoticed(self):
        """Drop the device's side alone, as a NAT does, so that the broker still holds the old connection."""
        for end in self.device_ends:
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def __exit__(self, *_):
        self.shutdown()
        self.cut_unnoticed()
        for end in self.broker_ends:
            end.close()
        self.server_close()


class _Relay(socketserver.BaseRequestHandler):
    def handle(self):
        link, device = self.server, self.request
        hello = device.recv(4096)
        if b"MQTT\x05" in hello and link.mqtt5 != "pass":
            device.sendall(_UNACCEPTABLE_VERSION if link.mqtt5 == "refuse" else b"")
            return
        broker = socket.create_connection((HOST, link.broker.port))
        link.device_ends.append(device)
        link.broker_ends.append(broker)
        broker.sendall(hello)
        threading.Thread(target=self.pump, args=(broker, device), daemon=True).start()
        self.pump(device, broker)

    def pump(self, source, sink):
        with contextlib.suppress(OSError):
            while chunk := source.recv(4096):
                self.server.chunks.append(len(chunk))
                sink.sendall(chunk)
                time.sleep(len(chunk) / (self.server.bytes_per_s or float("inf")))
        if sink is self.request:
            with contextlib.suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
