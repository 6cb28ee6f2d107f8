"""Runs a job with a fresh home and only the named variables, but with every file of the user in reach."""

from trysquare.processes.runner import Command
from trysquare.sandbox.base import Job, OnTheHost, Place, host_environment


class NoSandbox(OnTheHost):
    can_seal = False

    def problem(self, *, sealed: bool = False) -> str | None:
        return None

    def inside(self, place: Place) -> Place:
        return place

    def wrap(self, job: Job) -> Command:
        return Command(job.argv, job.place.tree, host_environment(job, job.place.home))
