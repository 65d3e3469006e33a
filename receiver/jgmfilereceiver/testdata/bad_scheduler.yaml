dirs: [/shared/jgm/*]
scheduler: {type: sge}
