"""What Pulumi's commands run: the entry point, the ordered list of phases, and their stored jobs and outcomes."""
