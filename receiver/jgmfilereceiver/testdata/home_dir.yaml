dirs: [~/.jobgpumonitor]
