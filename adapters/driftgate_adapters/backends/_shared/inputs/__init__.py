"""What a run depends on besides its plan: files, and the accounts that its credentials lead to."""
