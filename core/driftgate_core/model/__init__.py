"""The domain model, as frozen values."""
