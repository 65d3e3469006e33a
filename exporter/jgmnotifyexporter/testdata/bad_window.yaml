digest_window: 0s
routes:
  - channels: ["mailto:a@example.org"]
