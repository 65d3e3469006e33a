routes:
  - users: [bob]
