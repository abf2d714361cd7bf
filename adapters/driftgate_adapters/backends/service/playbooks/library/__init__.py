"""Ansible finds the modules here, beside the playbooks."""
