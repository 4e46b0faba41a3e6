"""Sources that the Linux kernel offers in /proc and /sys."""
