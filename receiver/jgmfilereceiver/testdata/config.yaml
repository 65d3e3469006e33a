dirs: [/shared/jgm/*, /home/*/.jobgpumonitor]
storage: file_storage
poll_interval: 5s
sweep_interval: 24h
shard: {index: 1, count: 2}
scheduler:
  type: Slurm
  interval: 1m
  timeout: 20s
  cluster: north
  user: alice
  tail_output: true
  metrics: false
  node_series: false
alerts:
  gpu_idle: 30m
node:
  enabled: true
  interval: 1m
  name: n1
  dir: /shared/jgm-nodes
