"""Taking in alerts and symptoms, and giving each a card."""
