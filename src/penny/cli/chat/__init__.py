"""`penny chat`: `loop` reads input, `slash` has the commands, and `state` talks to the daemon."""
