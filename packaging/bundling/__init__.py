"""What the Windows and Linux builds, and their tests, share."""
