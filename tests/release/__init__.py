"""What released versions rendered and stored, and the tests that hold today's code to it."""
