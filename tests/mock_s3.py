"""moto's S3 on loopback, with the bucket `saved`, until standard input closes.

It prints its URL. For each line of input it prints every key on one line, after it has
overwritten, or made, the objects that the line names.
"""

import logging
import sys

from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.s3.models import s3_backends
from moto.server import ThreadedMotoServer

logging.getLogger("werkzeug").setLevel(logging.ERROR)
backend = s3_backends[DEFAULT_ACCOUNT_ID]["aws"]
bucket = backend.create_bucket("saved", "us-east-1")
server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
server.start()
print(f"http://127.0.0.1:{server.get_host_and_port()[1]}", flush=True)
for line in sys.stdin:
    for key in line.split():
        backend.put_object("saved", key, b"something else")
    print(*sorted(bucket.keys), flush=True)
server.stop()
