version: v2
lint:
  use:
    - STANDARD
  except:
    # The public names are fixed: service Assistant, one Event stream for Submit and Replay, RPCs
    # that return the thing itself, and states spelled COMPLETED rather than STATE_COMPLETED.
    - SERVICE_SUFFIX
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
    - ENUM_VALUE_PREFIX
