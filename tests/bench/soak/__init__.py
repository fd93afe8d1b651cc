"""Random faults and edits under a writing client."""
