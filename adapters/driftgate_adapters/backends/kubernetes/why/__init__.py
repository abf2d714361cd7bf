"""Saying why a workload, a Job or a Service is unhealthy."""
