dirs: [/shared/jgm/*]
alerts: {memory: 90}
