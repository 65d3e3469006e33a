storage: file_storage
digest_window: 5m
routes:
  - except: [bob]
    channels: ["mailto:{user}@example.org#verdict,alert"]
  - users: [bob]
    channels: ["ntfy://push.example.org/bob"]
