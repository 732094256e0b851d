"""What dashboards are built from."""
