"""What people see: live widgets, and the static HTML and text that replace them."""
