"""Which run gets the refresh token, and what comes back to the user's file."""

import json
import os
import signal
import threading
import time
from contextlib import nullcontext

import pytest

from tests.network.servers import token
from tests.support import wait_for
from trysquare.agents.login_copy import expiry, lend, settle
from trysquare.agents.logins import Login
from trysquare.errors import Interrupted
from trysquare.processes.runner import Command, Processes


def entry(name, seconds):
    expires = 1000 * (int(time.time()) + seconds)
    return {"type": "oauth", "access": f"access-{name}", "refresh": f"refresh-{name}", "expires": expires}


class Loans:
    def __init__(self, root):
        self.root, self.file = root, root / "user/auth.json"
        self.file.parent.mkdir()

    def save(self, run, entries):
        (self.root / run / "home/auth.json" if run else self.file).write_text(json.dumps(entries))

    def read(self, run):
        return json.loads((self.root / run / "home/auth.json" if run else self.file).read_text())

    def lend(self, run, stopped=lambda: False):
        return lend(Login(self.file, "auth.json", ("own",)), self.root / run, 900, stopped)


@pytest.fixture
def loans(tmp_path):
    return Loans(tmp_path)


def test_only_one_of_two_runs_can_renew_and_the_other_gets_its_new_token(loans):
    loans.save("", {"own": entry("first", 9000), "other": {"key": "key-of-another"}})
    with loans.lend("a"), loans.lend("b"):
        assert (list(loans.read("a")), loans.read("a")["own"]["refresh"]) == (["own"], "refresh-first")
        assert loans.read("b")["own"] == loans.read("a")["own"] | {"refresh": ""}
        loans.save("a", renewed := {"own": entry("second", 9000)})
        wait_for(lambda: "access-second" in (loans.root / "b/home/auth.json").read_text())
    assert loans.read("") == renewed | {"other": {"key": "key-of-another"}}
    assert loans.file.stat().st_mode & 0o777 == 0o600
    assert {"access-first", "access-second"} <= set(settle(loans.root / "b").values())


def test_a_run_waits_while_the_token_would_expire_under_it_and_another_may_renew(loans):
    loans.save("", {"own": entry("first", 1000)})
    seen = []

    def second():
        with loans.lend("b"):
            seen.append(loans.read("b")["own"]["access"])

    with loans.lend("a"):
        with pytest.raises(Interrupted), loans.lend("c", stopped=lambda: True):
            pass
        (thread := threading.Thread(target=second)).start()
        loans.save("a", {"own": entry("second", 9000)})
        thread.join()
    assert seen == ["access-second"]


def test_a_token_that_the_agent_stores_after_the_launch_was_killed_reaches_the_user(loans):
    loans.save("", {"own": entry("first", 9000)})
    if not (launch := os.fork()):
        with loans.lend("a"):
            os.kill(os.getpid(), signal.SIGKILL)
    os.waitpid(launch, 0)
    loans.save("a", renewed := {"own": entry("second", 9000)})
    wait_for(lambda: loans.read("") == renewed, 10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("lasts", "another_may_renew", "seconds"),
    [(-60, False, (4, 8)), (9000, False, (0, 3)), (1600, True, (0, 3))],
)
def test_with_no_proxy_only_an_agent_whose_token_is_due_gets_a_few_seconds_more(
    loans, lasts, another_may_renew, seconds
):
    loans.save("", {"own": entry("first", lasts)})
    with loans.lend("b") if another_may_renew else nullcontext(), loans.lend("a"), Processes() as processes:
        started = time.monotonic()
        outcome = processes.run(Command(["/bin/sleep", "60"], loans.root, {}), loans.root / "a/logs", 0.1, 1)
        assert seconds[0] < time.monotonic() - started < seconds[1]
    assert (outcome.how, round(outcome.seconds)) == ("timeout", 0)


@pytest.mark.parametrize("left", [{}, {"own": {"type": "oauth", "access": "", "refresh": ""}}, "torn"])
def test_a_copy_that_lost_its_tokens_does_not_log_the_user_out(loans, left):
    loans.save("", before := {"own": entry("first", 9000)})
    with loans.lend("a"):
        loans.save("a", left)
    assert loans.read("") == before


def test_a_login_that_the_user_made_meanwhile_stands(loans):
    loans.save("", {"own": entry("first", 9000)})
    with loans.lend("a"):
        loans.save("", newer := {"own": entry("at-the-desk", 9000)})
    loans.save("", newest := {"own": newer["own"] | {"access": "access-later"}})
    loans.save("a", {"own": entry("of-the-run", 9000)})
    settle(loans.root / "a")
    assert loans.read("") == newest


@pytest.mark.parametrize(
    ("login", "expires"),
    [
        ({"claudeAiOauth": {"refreshToken": "r", "expiresAt": 5000}}, 5),
        (
            {
                "tokens": {"refresh_token": "r", "access_token": token("a", 7)},
                "last_refresh": "2020-01-01T00:00Z",
            },
            7,
        ),
        (
            {"tokens": {"refresh_token": "r", "access_token": "a"}, "last_refresh": "1970-01-01T00:00Z"},
            8 * 86400,
        ),
        ({"own": {"refresh": "r"}}, 0),
        ({"OPENAI_API_KEY": "key"}, float("inf")),
    ],
)
def test_the_end_of_a_token_is_read_from_each_kind_of_login(login, expires):
    assert expiry(login) == expires
