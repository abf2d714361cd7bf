"""Running an approved proposal. No other code changes infrastructure."""
