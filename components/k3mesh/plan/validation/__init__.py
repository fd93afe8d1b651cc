"""Settings that are well formed and still cannot work, or might not: refusals and warnings by subject."""
