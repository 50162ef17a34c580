"""What a turn is made of, as plain records, and the table that decides its next step. No I/O."""
