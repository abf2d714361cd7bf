"""`driftgate demo`: a small real site to break and fix."""
