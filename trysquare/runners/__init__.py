"""Gets each test's result from a test runner, and says whether a task's tests all passed."""
