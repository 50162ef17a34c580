"""The pennyd process."""
