"""What boards are built from."""
