dirs: [/shared/jgm/*]
shard: {index: 2, count: 2}
