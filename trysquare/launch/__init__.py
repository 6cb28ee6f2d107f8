"""The only writer of an archive: its lock, the scheduler, the budget, the journal and the events."""
