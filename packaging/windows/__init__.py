"""Builds and tests the Windows installer and portable zip, on Linux."""
