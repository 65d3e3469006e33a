digest_window: 1m
