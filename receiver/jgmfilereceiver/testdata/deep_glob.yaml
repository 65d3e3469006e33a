dirs: [/shared/**]
