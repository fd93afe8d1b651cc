"""What changes a cluster, decided from live facts."""
