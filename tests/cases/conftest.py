"""Every case plays in the processor, and its run then goes through the gateway, the files and the guard."""

import gc

import pytest

pytest.register_assert_rewrite("cases.stage")  # It takes effect only if the module is imported afterwards.

from cases.agreement import differences  # noqa: E402
from cases.stage import Stage  # noqa: E402


@pytest.fixture(autouse=True)
def stage(request):
    gc.disable()  # A case keeps all its spans, so collecting while it plays costs time and frees little.
    yield Stage(getattr(request, "param", "english-full-fresh"))
    gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    result = yield
    if found := differences(pyfuncitem.funcargs["stage"]):
        pytest.fail("\n".join(found.values()), pytrace=False)
    return result
