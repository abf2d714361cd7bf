"""Telling the drift that weakens security from the rest."""
