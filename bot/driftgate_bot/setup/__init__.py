"""The commands that set driftgate up: init, doctor and manifest."""
