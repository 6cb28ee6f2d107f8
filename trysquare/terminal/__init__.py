"""What the user sees of events, plans and progress. Nothing below this package prints."""
