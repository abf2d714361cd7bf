"""The store, on SQLAlchemy."""
