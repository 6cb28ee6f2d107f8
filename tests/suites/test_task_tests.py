from trysquare.runners.reports import Case, read_reports
from trysquare.runners.task_tests import Trial, from_hidden_files


def trial(exited_zero, statuses):
    return Trial({name: Case(name, status) for name, status in statuses.items()}, exited_zero)


def test_a_package_that_does_not_build_untouched_must_work_afterwards():
    files = {"p/a_test.go": b"package p\nfunc TestNew(t *testing.T) {}\n"}
    tests = from_hidden_files([trial(False, {"p": "broken", "q::TestKnown": "failed"})], files)
    assert tests.is_met(trial(False, {"p::TestNew": "passed", "q::TestKnown": "failed"}))
    assert tests.unmet(trial(True, {"p::TestNewer": "passed"})) == {"TestNew": "did not run"}
    assert tests.unmet(trial(False, {"p::TestNew": "passed", "p": "broken"})) == {"p": "failed"}


def test_a_report_that_was_cut_short_is_a_failure(tmp_path):
    (path := tmp_path / "report").write_text('<testsuite><testcase name="a"/>')
    for kind in ("junit", "jest"):
        assert [case.status for case in read_reports([(kind, path)], tmp_path).values()] == ["broken"]
