"""A request builder and a decoder for each protocol. No I/O."""
