"""What each component's command runs: which host next, over SSH, decided from live facts."""
