"""Terragrunt units. Terragrunt prepares each one, and the Terraform backend does the rest."""
