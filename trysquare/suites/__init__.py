"""Makes suites of tasks, and checks them before anything is spent."""
