"""Collections to time commands on, and a slow bucket to put them in."""

import logging
import multiprocessing
import os
import socket
import time
from contextlib import contextmanager
from pathlib import Path

import fsspec
from PIL import Image


def write_photographs(data, folder, count, classes, square=False):
    """Full-size JPEGs that all differ: the data's photographs, less a few rows and columns."""
    originals = sorted(Path(data, "imagenet-full-size").iterdir())
    for number in range(count):
        lap, which = divmod(number, len(originals))
        path = Path(folder, f"class{number % classes}", f"{number}.jpg")
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            image = Image.open(originals[which]).convert("RGB")
            image = image.crop((*divmod(lap, 10), *image.size))
            if square:
                image = image.crop((0, 0, min(image.size), min(image.size)))
            image.save(path, quality=92)
    return folder


@contextmanager
def bucket():
    """An S3 server on loopback, in a process of its own. Yields its delay, whose value is set."""
    delay = multiprocessing.Value("d", 0)
    with socket.create_server(("127.0.0.1", 0), backlog=256) as listener:
        server = multiprocessing.get_context("fork").Process(target=_serve, args=(listener, delay))
        server.start()
        os.environ.update(
            AWS_ENDPOINT_URL=f"http://127.0.0.1:{listener.getsockname()[1]}",
            AWS_ACCESS_KEY_ID="dummy",
            AWS_SECRET_ACCESS_KEY="dummy",
            AWS_EC2_METADATA_DISABLED="true",
        )
    try:
        fsspec.filesystem("s3").mkdir("bucket")
        yield delay
    finally:
        server.kill()


def _serve(listener, delay):
    from moto.server import DomainDispatcherApplication, create_backend_app
    from werkzeug.serving import make_server

    app = DomainDispatcherApplication(create_backend_app)

    def slow(environ, start_response):
        time.sleep(delay.value)
        return app(environ, start_response)

    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    make_server("127.0.0.1", 0, slow, threaded=True, fd=listener.fileno()).serve_forever()
