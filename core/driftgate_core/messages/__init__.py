"""What people read, in a form that belongs to no platform."""
