"""Installing the roles and collections that a project lists in `requirements.yml`."""
