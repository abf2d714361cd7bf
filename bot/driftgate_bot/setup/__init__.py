"""The commands that get driftgate going: init, doctor and manifest."""
