"""The long-running server: its loops, its periodic tasks and its metrics."""
