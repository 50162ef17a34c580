"""The gRPC face of the engine. It holds no logic."""
