"""What an edit will do, from two desired states."""
