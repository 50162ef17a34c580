import os

# gRPC reads this when it is imported. Its fork handlers would print into the terminals that tests open.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
