"""No sandbox: a fresh home and only the named variables, but every file of the user is in reach."""

import shutil

from trysquare.sandbox.base import Job, Place, host_environment
from trysquare.sandbox.processes import Command


class NoSandbox:
    def problem(self) -> str | None:
        return None

    def inside(self, place: Place) -> Place:
        return place

    def has_program(self, name: str) -> bool:
        return shutil.which(name) is not None

    def wrap(self, job: Job) -> Command:
        return Command(job.argv, job.place.tree, host_environment(job, job.place.home))
