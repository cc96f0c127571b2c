"""The MKL methods, and their controls."""
