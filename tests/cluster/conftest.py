import os
from unittest import mock

import pytest

from benchmarks.cluster.loopback import Cluster


@pytest.fixture(scope="package")
def started(s3_socket):
    """A head without cores, which serves Ray Jobs, and a node with two.

    Its processes inherit the S3 endpoint.
    """
    with Cluster(jobs=True) as cluster:
        cluster.add(cpus=2)
        yield cluster


@pytest.fixture
def cluster(started):
    """The shared cluster, with this process and its children set up to join it on loopback."""
    with mock.patch.dict(os.environ, started.environment, clear=True):
        from ray._private import ray_constants

        with mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
            yield started
