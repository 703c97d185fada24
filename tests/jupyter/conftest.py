import pytest

from tests.support.kernel import Kernel


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    kernel = Kernel(tmp_path_factory.mktemp("kernel"), "demo")
    yield kernel
    kernel.stop()


@pytest.fixture
def kernel(shared_kernel, server, tmp_path):
    """A real kernel with the extension loaded, an empty namespace and the scripted server as its model."""
    shared_kernel.move_to(tmp_path, server.model)
    yield shared_kernel
    try:
        shared_kernel.until(lambda: all(cell.reply for cell in shared_kernel.cells.values()), seconds=3)
        shared_kernel.run("%unload_ext notebook_agent")
    except AssertionError:
        shared_kernel.restart()


@pytest.fixture
def allowed(kernel):
    kernel.run('%config AgentMagics.approval = "allow"')
    return kernel
