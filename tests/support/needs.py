import os

import pytest


def lacking(reason):
    """Skip a test for want of something, except in CI, where everything must be there."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
