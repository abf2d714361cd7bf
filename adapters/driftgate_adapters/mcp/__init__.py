"""The way in for agents."""
