"""What every workflow needs: its context, the ledger and leases."""
