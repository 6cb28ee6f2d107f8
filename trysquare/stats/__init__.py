"""The statistics: runs go in, and gaps and claims come out. `claims` states the rule of the verdict."""
