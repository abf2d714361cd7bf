"""What Ansible runs on a service's hosts."""
