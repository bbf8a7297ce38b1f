"""A moto server on loopback, behind a gate that a test can close or tamper at."""

import os
from contextlib import contextmanager
from threading import Thread
from uuid import uuid4

import boto3
import pytest
from moto.server import DomainDispatcherApplication, create_backend_app
from werkzeug.serving import WSGIRequestHandler, make_server
from werkzeug.wrappers import Request

KEY_ID, SECRET_KEY = "test-key-id", "test-secret-key"


class _Quiet(WSGIRequestHandler):
    def log(self, *arguments):
        pass


class Storage:
    """`gate` sees each request of ours, and may give a response in place of the server's."""

    def __init__(self):
        self.gate = lambda request: None
        self.bucket = uuid4().hex
        self.url = f"s3://{self.bucket}/my crawl"
        self.moto = DomainDispatcherApplication(create_backend_app)

    def __call__(self, environ, start_response):
        request = Request(environ, shallow=True)
        response = None if "Boto" in request.user_agent.string else self.gate(request)
        return (response or self.moto)(environ, start_response)

    def objects(self):
        """By name. The bucket keeps versions, so one that was sent twice shows."""
        found = self.client.list_object_versions(Bucket=self.bucket)
        keys = [version["Key"] for version in found.get("Versions", [])]
        assert len(keys) == len(set(keys))
        read = self.client.get_object
        return {k.rpartition("/")[2]: read(Bucket=self.bucket, Key=k)["Body"].read() for k in keys}


@contextmanager
def open_storage():
    """With credentials and an endpoint in the environment, no client looks elsewhere for them."""
    storage = Storage()
    server = make_server("127.0.0.1", 0, storage, threaded=True, request_handler=_Quiet)
    Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    endpoint = f"http://127.0.0.1:{server.port}"
    try:
        with pytest.MonkeyPatch.context() as patch:
            for name in list(os.environ):
                if name.upper().endswith("_PROXY") or name.startswith("AWS_"):
                    patch.delenv(name)
            patch.setenv("AWS_ENDPOINT_URL", endpoint)
            patch.setenv("AWS_ACCESS_KEY_ID", KEY_ID)
            patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY)
            patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
            patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
            patch.setenv("AWS_CONFIG_FILE", os.devnull)
            storage.client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1")
            storage.client.create_bucket(Bucket=storage.bucket)
            yield storage
    finally:
        server.shutdown()
        server.server_close()
