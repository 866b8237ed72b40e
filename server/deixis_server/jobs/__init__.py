"""Long work: its queues on DBOS, the workers that run it, and their child processes."""
