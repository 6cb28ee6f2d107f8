"""The paid half: what to launch, when, and one attempt from request to record."""
