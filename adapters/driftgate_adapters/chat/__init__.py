"""Chat platforms. They translate and acknowledge, and decide nothing."""
