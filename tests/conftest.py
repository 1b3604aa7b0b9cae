import gc
import os
import signal
import socket
import subprocess
import sys
from importlib.util import find_spec

import pytest

# A shell's background job ignores Ctrl-C, and so would the commands that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)
gc.set_threshold(100_000)  # as the command line does; torch and matplotlib leave much to scan
# Before any test imports MLflow. Child processes of the product set these for themselves.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ["MLFLOW_MODEL_CATALOG_URI"] = ""
# Whatever a test does with S3, no SDK asks a metadata service or finds the user's own account.
for name in [name for name in os.environ if name.startswith("AWS_")]:
    del os.environ[name]
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret",
    "AWS_REGION": "us-east-1",
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
}

S3_SERVER = """
import os, sys, threading
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import make_server

application = DomainDispatcherApplication(create_backend_app)
server = make_server("127.0.0.1", 0, application, threaded=True, fd=int(sys.argv[1]))
threading.Thread(target=server.serve_forever, daemon=True).start()
sys.stdin.read()
os._exit(0)
"""


@pytest.fixture(scope="session")
def s3_socket():
    """Held from the start, so that the endpoint is ours even before a server stands behind it."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{listener.getsockname()[1]}"
        yield listener


@pytest.fixture(scope="session")
def s3(s3_socket):
    """A client of moto's S3 server on loopback, which has a bucket named sweeps."""
    if not find_spec("moto"):
        pytest.skip("moto, the S3 server of the dev extra, is not installed")
    import boto3

    number = s3_socket.fileno()
    with subprocess.Popen(
        [sys.executable, "-c", S3_SERVER, str(number)],
        stdin=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        pass_fds=[number],
    ):
        client = boto3.client("s3", "us-east-1", endpoint_url=os.environ["AWS_ENDPOINT_URL"])
        client.create_bucket(Bucket="sweeps")
        yield client
        client.close()


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    """Each test starts in a folder of its own, with no tracking server from the shell."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
