version: v2
lint:
  use: [STANDARD, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE]
  except:
    # These contradict Google's API guidelines, which the services follow.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_RESPONSE_STANDARD_NAME
    - ENUM_VALUE_PREFIX
