dirs: [/shared/jgm/*]
poll_interval: 2
