routes:
  - channels: ["irc://example.org/SECRET"]
