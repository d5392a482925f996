"""A client of the native protocol that shares no code with the hub: it follows docs/native.md."""
import io
import socket
import struct
import sys

HELLO, SEND, SUBSCRIBE, SETTLE, GOODBYE = 0x01, 0x03, 0x04, 0x08, 0x13
WELCOME, DONE, DELIVER, CLOSE = 0x41, 0x42, 0x45, 0x47
KEY, SENDER, INT64, STRING = 1, 2, 8, 13


def number(n):
    return bytes([n]) if n < 0x80 else bytes([n & 0x7F | 0x80]) + number(n >> 7)


def text(s):
    return number(len(s.encode())) + s.encode()


def read_number(f):
    byte = f.read(1)[0]
    return byte if byte < 0x80 else byte & 0x7F | read_number(f) << 7


def read_text(f):
    return f.read(read_number(f)).decode()


def write(kind, *fields):
    payload = bytes([kind]) + b"".join(fields)
    conn.sendall(struct.pack(">I", len(payload)) + payload)


def expect(kind):
    while True:
        frame = io.BytesIO(incoming.read(struct.unpack(">I", incoming.read(4))[0]))
        got = frame.read(1)[0]
        if got == kind:
            return frame
        assert got == DONE, frame.getvalue()


def read_message(f):
    present = read_number(f)
    texts = {bit: read_text(f) for bit in range(13) if present >> bit & 1}
    for bit in range(13, 19):
        for _ in range((present >> bit & 1) * (2 if bit < 17 else 1)):
            read_number(f)
    f.read((present >> 19 & 1) + (present >> 20 & 1))
    properties = {}
    for _ in range(read_number(f)):
        name, kind = read_text(f), f.read(1)[0]
        properties[name] = read_text(f) if kind >= STRING else read_number(f)
    return texts, properties, f.read()


host, port = sys.argv[1].split(":")
conn = socket.create_connection((host, int(port)), timeout=120)
incoming = conn.makefile("rb")
conn.sendall(b"SLUICE\0\x01")
write(HELLO, number(0), text("guest"), text("guest"), text(""), text(""), text("example"))
assert incoming.read(8) == b"SLUICE\0\x01"
expect(WELCOME)

message = number(1 << KEY) + text("jobs") + number(1) + text("n") + bytes([INT64]) + number(-7 % 2**64) + b"hello"
for _ in range(2):  # The second has the same number, and is dropped.
    write(SEND, number(0), number(0), number(1), message)
while read_number(expect(DONE)) < 2:
    pass

write(SUBSCRIBE, number(0), number(1), number(1), number(0), text("/queue/jobs"), text("n < 0"), text(""))
delivery = expect(DELIVER)
flags, subscription, tag, entry, failures = (read_number(delivery) for _ in range(5))
texts, properties, body = read_message(delivery)
print(texts[KEY], texts[SENDER], f"n={properties['n'] - 2**64}", body.decode())
write(SETTLE, number(0), number(0), number(tag), number(0), number(0), text(""))
write(GOODBYE)
assert read_number(expect(CLOSE)) == 0
