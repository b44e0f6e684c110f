"""What the families of ops share. No op class is defined here, and nothing is public."""
