"""Making suites of tasks, and checking them before anything is spent."""
