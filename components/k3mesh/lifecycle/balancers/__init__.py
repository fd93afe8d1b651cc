"""HAProxy and keepalived."""
