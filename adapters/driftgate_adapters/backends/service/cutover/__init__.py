"""`cutover`: converge, deploy, copy the data, and verify the DNS change."""

from driftgate_adapters.backends.service.cutover.sequence import Cutover

__all__ = ["Cutover"]
