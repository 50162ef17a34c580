"""Everything that the owner does besides running a turn. It is served only over gRPC, so it speaks protobuf."""
