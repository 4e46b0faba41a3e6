"""Sources that Windows offers through its DLLs."""
