# mypy: ignore-errors
"""Makes unittest, which has no report, write down each result. It runs under the project's own Python."""

import os
import sys

HERE = os.path.dirname(__file__)  # noqa: PTH120 - pathlib would slow every start
STATUSES = {
    "addSuccess": "passed",
    "addFailure": "failed",
    "addError": "failed",
    "addSubTest": "failed",
    "addUnexpectedSuccess": "failed",
    "addSkip": "skipped",
    "addExpectedFailure": "skipped",
}


def listen(result_class):
    import json

    # Tests may replace `open` and `json.dumps`, so these are taken before any test is loaded.
    flags, encode, write = os.O_WRONLY | os.O_CREAT | os.O_APPEND, json.JSONEncoder().encode, os.write
    report = os.open(HERE + "/../reports/" + str(os.getpid()) + ".lines", flags, 0o600)

    def noting(method, original):
        def add(self, test, *details, **named):
            if method != "addSubTest" or details[-1] is not None:
                case = getattr(test, "test_case", test)
                unloaded = type(case).__name__ in ("_FailedTest", "_ErrorHolder")
                result = {
                    "name": case.id(),
                    "status": "broken" if unloaded else STATUSES[method],
                    "alias": case.shortDescription() or "",
                    "in_source": type(case).__name__ == "DocTestCase",
                }
                write(report, (encode(result) + "\n").encode())
            return original(self, test, *details, **named)

        return add

    for method in STATUSES:
        setattr(result_class, method, noting(method, getattr(result_class, method)))


class WhenImported:
    """Waits for unittest's runner to be imported, so that no other program pays for it."""

    def find_spec(self, name, path=None, target=None):
        if name != "unittest.runner":
            return None
        from importlib.machinery import PathFinder

        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_listen(module):
            execute(module)
            listen(module.TextTestResult)

        spec.loader.exec_module = execute_and_listen
        return spec


os.environ["TRYSQUARE_PYTHON"] = str(os.getpid())
if sys.version_info[0] > 2:  # noqa: UP036 - the project may be older than ours
    sys.meta_path.insert(0, WhenImported())
    # This file stands in front of any other of its name, which must still run.
    sys.path[:] = [entry for entry in sys.path if entry != HERE]
    this = sys.modules.pop(__name__)
    try:
        import sitecustomize  # noqa: F401
    except ImportError:
        sys.modules[__name__] = this
