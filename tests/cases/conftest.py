"""Every case plays in the processor, and its run then goes through the gateway, the files and the guard."""

import gc

import pytest

pytest.register_assert_rewrite("cases.stage")  # It takes effect only if the module is imported afterwards.

from cases.agreement import differences  # noqa: E402
from cases.known_differences import KNOWN_DIFFERENCES  # noqa: E402
from cases.stage import Stage  # noqa: E402


@pytest.fixture(autouse=True)
def stage(request):
    gc.disable()  # A case keeps all its spans, so collecting while it plays costs time and frees little.
    yield Stage(getattr(request, "param", "english-full-fresh"))
    gc.enable()


@pytest.hookimpl(wrapper=True)
def pytest_pyfunc_call(pyfuncitem):
    result = yield
    found = differences(pyfuncitem.funcargs["stage"])
    known = {end for end, cases in KNOWN_DIFFERENCES.items() if pyfuncitem.name in cases}
    if known and found.keys() == known:  # Marked this late so that it excuses nothing else.
        pyfuncitem.add_marker(pytest.mark.xfail(reason=f"differs in: {', '.join(found)}", strict=True))
    if mended := known - found.keys():
        pytest.fail(f"now agrees in {', '.join(mended)}: take it out of known_differences.py", pytrace=False)
    if found:
        pytest.fail("\n".join(found.values()), pytrace=False)
    return result
