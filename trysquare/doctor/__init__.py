"""Looking after a machine: showing and editing its settings, and checking that it can measure."""
