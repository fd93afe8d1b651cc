"""The product on the lab. The tests of one file are steps on one cluster, in order."""
