"""Opening, closing and suppressing findings."""
